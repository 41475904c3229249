-- What a product carries to tell the month of its bulletins. See Product.
ALTER TABLE products
    ADD created_from text NOT NULL DEFAULT 'arrival',
    ADD modified     timestamptz,
    ADD filed_under  text NOT NULL DEFAULT '';

-- A creation time far from the arrival was given by someone, and must still date a retry.
UPDATE products SET created_from = 'feed'
WHERE source = '' AND created NOT BETWEEN received - interval '1 hour' AND received + interval '1 hour';
