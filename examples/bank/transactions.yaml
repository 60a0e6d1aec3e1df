name: finance.transactions
owner: payments@example.com
description: The card payments and transfers of an invented bank, a file each day
columns:
  - {name: transaction_id, type: string}
  - {name: account_id, type: string, required: true, pattern: "AC[0-9]{6}"}
  - {name: booked_at, type: timestamp, required: true}
  - {name: amount, type: "decimal(18,2)", required: true}
  - {name: currency, type: string, required: true, allowed: [EUR, GBP, USD]}
  - {name: channel, type: string, allowed: [atm, card, online, transfer]}
key: [transaction_id]
partition_by: [year(booked_at), month(booked_at)]
rules:
  - {name: amount_not_zero, check: amount <> 0}
