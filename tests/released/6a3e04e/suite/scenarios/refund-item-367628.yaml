# From a conversation labelled success: a pass means that the agent got the job right.
version: 1
id: refund-item-367628
job: refund item
group: 367628cce4
split: test
tags: [eu, vip]
source: {conversation: T-13, outcome: success}
agent: default-2
time: '2026-12-26T09:07:33Z'
context: {time: '2026-03-02 09:30 UTC'}
customer:
  goal: I'd like a refund for the teapot in order K4132.
  facts: ['Asked "What is your email address?": It''s gia.conti13@example.com']
  manner: polite, brief
  script:
  - I'd like a refund for the teapot in order K4132.
  - It's gia.conti13@example.com
  - Yes, please go ahead.
  - That's all, thank you.
world:
  state:
    orders:
      K4132:
        order_id: K4132
        customer_id: C113
        status: delivered
        address: 16 Mill Lane, Leeds
        delivered_on: '2026-02-23'
        items:
        - {sku: TEA-101, name: sencha, price: 12.5, final_sale: false}
        - {sku: TEA-102, name: oolong, price: 18.0, final_sale: false}
        - {sku: POT-201, name: teapot, price: 42.0, final_sale: false}
        - {sku: BOX-301, name: sampler, price: 9.0, final_sale: true}
        refunds: []
expect:
  state:
    orders.K4132.refunds:
    - {sku: POT-201, amount: 42.0, to: card}
