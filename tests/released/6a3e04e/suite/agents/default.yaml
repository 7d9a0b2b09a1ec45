# The agent as it was recorded. `runback replay` rebuilds it from this file and its prompt.
version: 1
model: stand-in-flawless
api: chat
prompt: default
parameters: {temperature: 0}
tools:
- name: find_customer
  description: Find a customer and their orders.
  parameters:
    type: object
    properties:
      email: {type: string, description: The customer's email address.}
    required: [email]
- name: get_order
  description: Look up an order.
  parameters:
    type: object
    properties:
      order_id: {type: string, description: 'An order id, such as K1234.'}
    required: [order_id]
- name: cancel_order
  description: Cancel a pending order.
  parameters:
    type: object
    properties:
      order_id: {type: string, description: 'An order id, such as K1234.'}
      reason:
        type: string
        enum: [mistake, not needed]
    required: [order_id, reason]
- name: change_address
  description: Change where a pending order goes.
  parameters:
    type: object
    properties:
      order_id: {type: string, description: 'An order id, such as K1234.'}
      address: {type: string, description: As given.}
    required: [order_id, address]
- name: refund_item
  description: Refund one item.
  parameters:
    type: object
    properties:
      order_id: {type: string, description: 'An order id, such as K1234.'}
      sku: {type: string, description: The item.}
      to:
        type: string
        enum: [card, store credit]
    required: [order_id, sku, to]
- name: hand_to_person
  description: Transfer the customer to a human colleague.
  parameters:
    type: object
    properties:
      summary: {type: string, description: What happened.}
    required: [summary]
