name: shop.receipts
description: What the tills took, in a file each working day.
columns:
  - {name: receipt_id, type: int64}
  - {name: day, type: date, required: true}
  - {name: region, type: string, required: true}
  - {name: store_id, type: int32, references: shop.stores.store_id}
  - {name: payment, type: string}
  - {name: amount, type: "decimal(9,2)", required: true}
key: [receipt_id]
partition_by: [month(day)]
assertions:
  - name: volume
    check: |
      SELECT count(*) >= (
        SELECT coalesce(0.6 * median(published), 0) FROM past_deliveries
      ) FROM delivery
  - name: filled
    check: SELECT count(payment) * 2 > count(*) FROM delivery
  - name: few_refunds
    check: SELECT count(*) FILTER (WHERE amount < 0) * 4 <= count(*) FROM delivery
    else: warn
expect:
  - column: region
    values: [north, south]
    by: {at: "07:00", days: weekdays, timezone: Europe/Berlin}
