-- True of the fields that were stored before keys had `refdate`, `variant`, or a `type` outside
-- MARS, and before producers' tables named parameters. See catalog/write/former_keys.py.
ALTER TABLE fields ADD COLUMN has_former_key boolean NOT NULL DEFAULT true;
ALTER TABLE fields ALTER COLUMN has_former_key SET DEFAULT false;
