-- Facts that only the wording of a message used to tell.

-- Whether a job's last try was put off because a disk is full.
ALTER TABLE jobs ADD waits_for_space boolean NOT NULL DEFAULT false;
UPDATE jobs SET waits_for_space = true WHERE starts_with(last_fault, 'it waits for room');

-- Whether a product was withdrawn or updated by its publisher, so that it is not announced.
ALTER TABLE products ADD is_withdrawn boolean NOT NULL DEFAULT false;
UPDATE products SET is_withdrawn = true WHERE id IN (
    SELECT product_id FROM files WHERE held = 0 AND starts_with(reason, 'its publisher'));

-- Which GRIB message or field could not be decoded. Exporting GRIB skips it, as decoding did.
UPDATE files SET findings = (
    SELECT jsonb_agg(finding || jsonb_strip_nulls(jsonb_build_object('part', CASE
        WHEN finding ->> 'check' = 'message' THEN substring(
            finding ->> 'message'
            FROM '^((?:bulletin \d+ \([^)]*\): )?(?:field \d+ of )?message \d+) ')
        END)) ORDER BY number)
    FROM jsonb_array_elements(findings) WITH ORDINALITY AS listed (finding, number)
) WHERE findings @> '[{"check": "message"}]';
