name: finance.monthly_report
owner: controller@example.com
description: The totals that the controller signs for, by month and currency
classification: confidential
sql: |
  SELECT make_date(year, month, 1) AS as_of_month, currency,
         count(*) AS payments, sum(amount) AS total
  FROM finance.transactions
  GROUP BY as_of_month, currency
partition_by: [as_of_month]
key: [as_of_month, currency]
rules:
  - {name: has_payments, check: payments > 0}
assertions:
  - name: equals_the_transactions
    check: |
      SELECT (SELECT sum(total) FROM finance.monthly_report)
        IS NOT DISTINCT FROM (SELECT sum(amount) FROM finance.transactions)
approval: manual
