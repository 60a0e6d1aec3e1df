name: finance.account_balances
owner: treasury@example.com
description: What each account holds, in each currency
sql: |
  SELECT account_id, currency, sum(amount) AS balance, max(booked_at) AS last_booked_at
  FROM finance.transactions
  GROUP BY account_id, currency
key: [account_id, currency]
