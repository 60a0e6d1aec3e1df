name: bench.transactions
columns:
  - {name: transaction_id, type: string, required: true}
  - {name: account_iban, type: string, required: true}
  - {name: customer_id, type: string, required: true}
  - {name: counterparty_iban, type: string}
  - {name: counterparty_name, type: string}
  - {name: amount, type: "decimal(18,2)", required: true}
  - {name: currency, type: string, required: true, allowed: [EUR, USD, GBP]}
  - {name: transaction_timestamp, type: timestamp, required: true}
  - {name: booking_date, type: date}
  - {name: kind, type: string}
  - {name: channel, type: string}
  - {name: category, type: string}
  - {name: country, type: string}
  - {name: city, type: string}
  - {name: description, type: string}
  - {name: source_system, type: string}
key: [transaction_id]
partition_by: [year(transaction_timestamp), month(transaction_timestamp)]
rules:
  - {name: amount_not_zero, check: amount <> 0}
