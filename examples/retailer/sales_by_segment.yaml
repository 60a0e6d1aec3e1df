name: shop.sales_by_segment
description: Sales by the segment that each customer was in when they ordered.
sql: >
  SELECT l.year, l.month, c.segment, sum(l.amount) AS amount
  FROM shop.order_lines l
  LEFT JOIN shop.customers__history c
    ON c.customer_id = l.customer_id
    AND c._valid_from <= l.placed_at AND (l.placed_at < c._valid_to OR c._valid_to IS NULL)
  GROUP BY l.year, l.month, c.segment
