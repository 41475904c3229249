-- The signature by which LDMs know a product, if it came from one.
ALTER TABLE products ADD ldm_signature text COLLATE "C";
CREATE INDEX ON products (ldm_signature) WHERE ldm_signature IS NOT NULL;

-- A link from an LDM resumes after this signature. Its `mark` is the latest creation time so far.
ALTER TABLE links ADD signature text;
