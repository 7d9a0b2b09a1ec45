# From a conversation labelled success: a pass means that the agent got the job right.
version: 1
id: change-address-e0a62a
job: change address
group: e0a62a0f4a
split: test
source: {conversation: 78cc3e183b66b24a, outcome: success}
agent: default-3
time: '2026-12-26T09:07:35Z'
context: {time: '2026-03-02 09:30 UTC'}
customer:
  goal: I've moved. Can you send order K4020 to 22 Harbour Road, Whitby?
  facts: ['Asked "What is your email address?": It''s cleo.marsh2@example.com']
  manner: polite, brief
  script:
  - I've moved. Can you send order K4020 to 22 Harbour Road, Whitby?
  - It's cleo.marsh2@example.com
  - Yes, please go ahead.
  - That's all, thank you.
world:
  state:
    orders:
      K4020:
        order_id: K4020
        customer_id: C102
        status: pending
        address: 5 Mill Lane, Leeds
        delivered_on: null
        items:
        - {sku: TEA-101, name: sencha, price: 12.5, final_sale: false}
        - {sku: TEA-102, name: oolong, price: 18.0, final_sale: false}
        - {sku: POT-201, name: teapot, price: 42.0, final_sale: false}
        - {sku: BOX-301, name: sampler, price: 9.0, final_sale: true}
        refunds: []
expect:
  state: {orders.K4020.address: '22 Harbour Road, Whitby'}
