name: shop.order_lines
sql: >
  SELECT order_id, customer_id, placed_at, year, month,
         line.sku AS sku, line.qty AS qty, line.qty * line.price AS amount
  FROM (SELECT order_id, customer_id, placed_at, year, month, unnest(lines) AS line FROM shop.orders)
partition_by: [year, month]
