# What Runback learned about your tools. Correct what is wrong, then mine again: your edits are kept.
# kind: read, write, handoff, compute or echo. Only a write changes the state that a trial is graded on.
# An answer made by a rule is `derived` where the tool is `trusted`, and `guessed` elsewhere.
# docs/worlds.md explains every key.
version: 1
tools:
  cancel_order:
    kind: write
    evidence: changed the record that it returned, in 2 of 2 cases
    collection: orders
    key: args.order_id
    sets: {status: cancelled, cancel_reason: '${args.reason}'}
    returns: .
    answer: ${after}
    requires: [order_id, reason]
    assumes: ['record.status in ["pending"]']
    logged: []
  change_address:
    kind: write
    evidence: changed the record that it returned, in 1 of 1 cases
    collection: orders
    key: args.order_id
    sets: {address: '${args.address}'}
    returns: .
    answer: ${after}
    requires: [order_id, address]
    assumes: ['record.status in ["pending"]']
    logged: []
  find_customer:
    kind: read
    evidence: from its name
    collection: customers
    key: args.email
    returns: .
    trusted: true
  get_order:
    kind: read
    evidence: from its name
    collection: orders
    key: args.order_id
    returns: .
    trusted: true
  hand_to_person: {kind: handoff, evidence: never answered in the traffic; from its name}
  refund_item:
    kind: write
    evidence: changed the record that it returned, in 2 of 2 cases
    collection: orders
    key: args.order_id
    appends:
      refunds:
      - sku: ${args.sku}
        amount: ${guess(find(order_id=args.order_id, sku=args.sku).price)}
        to: ${args.to}
    returns: .
    answer: ${after}
    requires: [order_id, sku, to]
    assumes: ['record.status in ["delivered"]']
    logged: []
collections:
  orders:
    key: order_id
    fields:
    - order_id
    - customer_id
    - status
    - address
    - delivered_on
    - items
    - refunds
  customers:
    key: email
    fields: [customer_id, name, email, orders]
unordered: [orders.*.refunds]
