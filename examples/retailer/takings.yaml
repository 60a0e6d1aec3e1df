name: shop.takings
description: What each region took each day. It is computed every morning.
sql: SELECT month, day, region, sum(amount) AS amount FROM shop.receipts GROUP BY month, day, region
partition_by: [month]
schedule: {at: "07:15", days: weekdays, timezone: Europe/Berlin}
assertions:
  - name: adds_up
    check: SELECT (SELECT sum(amount) FROM shop.takings) = (SELECT sum(amount) FROM shop.receipts)
