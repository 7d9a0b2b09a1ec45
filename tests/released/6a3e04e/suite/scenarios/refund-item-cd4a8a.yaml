# From a conversation labelled success: a pass means that the agent got the job right.
version: 1
id: refund-item-cd4a8a
job: refund item
group: cd4a8a25ab
split: train
tags: [eu, vip]
source: {conversation: T-1, outcome: success}
time: '2026-12-26T09:07:31Z'
context: {time: '2026-03-02 09:30 UTC'}
customer:
  goal: I'd like a refund for the teapot in order K4012.
  facts: ['Asked "What is your email address?": It''s ben.okoro1@example.com']
  manner: polite, brief
  script:
  - I'd like a refund for the teapot in order K4012.
  - It's ben.okoro1@example.com
  - Yes, please go ahead.
  - That's all, thank you.
world:
  state:
    orders:
      K4012:
        order_id: K4012
        customer_id: C101
        status: delivered
        address: 4 Mill Lane, Leeds
        delivered_on: '2026-02-26'
        items:
        - {sku: TEA-101, name: sencha, price: 12.5, final_sale: false}
        - {sku: TEA-102, name: oolong, price: 18.0, final_sale: false}
        - {sku: POT-201, name: teapot, price: 42.0, final_sale: false}
        - {sku: BOX-301, name: sampler, price: 9.0, final_sale: true}
        refunds: []
expect:
  state:
    orders.K4012.refunds:
    - {sku: POT-201, amount: 42.0, to: card}
