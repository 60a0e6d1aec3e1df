name: finance.daily_summaries
owner: analytics@example.com
description: Payments by day, currency and channel, for dashboards
sql: |
  SELECT year, month, CAST(booked_at AS DATE) AS booked_on, currency, channel,
         count(*) AS payments, sum(amount) AS total
  FROM finance.transactions
  GROUP BY year, month, booked_on, currency, channel
partition_by: [year, month]
current: true
