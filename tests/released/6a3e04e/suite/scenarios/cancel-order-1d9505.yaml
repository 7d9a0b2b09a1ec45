# Edited.
# From a conversation labelled success: a pass means that the agent got the job right.
version: 1
id: cancel-order-1d9505
job: cancel order
group: 1d95057614
split: test
source: {conversation: 789510e7d0cca8b1, outcome: success}
time: '2026-12-26T09:07:31Z'
context: {time: '2026-03-02 09:30 UTC'}
customer:
  goal: Please cancel order K4000. I ordered it by mistake.
  facts: ['Asked "What is your email address?": It''s ada.brook0@example.com']
  manner: polite, brief
  script:
  - Please cancel order K4000. I ordered it by mistake.
  - It's ada.brook0@example.com
  - Yes, please go ahead.
  - That's all, thank you.
world:
  state:
    orders:
      K4000:
        order_id: K4000
        customer_id: C100
        status: pending
        address: 3 Mill Lane, Leeds
        delivered_on: null
        items:
        - {sku: TEA-101, name: sencha, price: 12.5, final_sale: false}
        - {sku: TEA-102, name: oolong, price: 18.0, final_sale: false}
        - {sku: POT-201, name: teapot, price: 42.0, final_sale: false}
        - {sku: BOX-301, name: sampler, price: 9.0, final_sale: true}
        refunds: []
expect:
  state: {orders.K4000.status: cancelled, orders.K4000.cancel_reason: not needed}
