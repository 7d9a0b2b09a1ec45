# From a conversation labelled success: a pass means that the agent got the job right.
version: 1
id: cancel-order-f713e8
job: cancel order
group: f713e8f0a0
split: train
source: {conversation: 2a79f17775a09855, outcome: success}
agent: default-2
time: '2026-12-26T09:07:33Z'
context: {time: '2026-03-02 09:30 UTC'}
customer:
  goal: Please cancel order K4120. I ordered it by mistake.
  facts: ['Asked "What is your email address?": It''s finn.doyle12@example.com']
  manner: polite, brief
  script:
  - Please cancel order K4120. I ordered it by mistake.
  - It's finn.doyle12@example.com
  - Yes, please go ahead.
  - That's all, thank you.
world:
  state:
    orders:
      K4120:
        order_id: K4120
        customer_id: C112
        status: pending
        address: 15 Mill Lane, Leeds
        delivered_on: null
        items:
        - {sku: TEA-101, name: sencha, price: 12.5, final_sale: false}
        - {sku: TEA-102, name: oolong, price: 18.0, final_sale: false}
        - {sku: POT-201, name: teapot, price: 42.0, final_sale: false}
        - {sku: BOX-301, name: sampler, price: 9.0, final_sale: true}
        refunds: []
expect:
  state: {orders.K4120.status: cancelled, orders.K4120.cancel_reason: mistake}
