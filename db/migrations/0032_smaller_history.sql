-- Events ----------------------------------------------------------------------------------------

-- Events that are written together share a row, which Postgres compresses. `events` has the name
-- and the payload of each. Their ids are consecutive, and `id` is that of the last.
ALTER TABLE events RENAME TO event_pages;
ALTER TABLE event_pages RENAME payload TO events;
ALTER TABLE event_pages ALTER events TYPE jsonb
    USING jsonb_build_array(jsonb_build_array(name, events));
ALTER TABLE event_pages DROP name;

-- Select and sort by `page` first, since only that has an index.
CREATE VIEW events AS
SELECT id - later AS id, id AS page,
    CASE later WHEN 0 THEN uuid ELSE md5(uuid::text || later)::uuid END AS uuid,
    event ->> 0 AS name, occurred, event -> 1 AS payload
FROM event_pages, jsonb_array_elements(events) WITH ORDINALITY AS listed (event, place),
    LATERAL (SELECT jsonb_array_length(events) - place AS later) AS counted;

-- Variables -------------------------------------------------------------------------------------

-- Many files have the same variables. So `files.variables` is either a list, or the id of one here:
-- read it with `variables_in`. A list may be here twice, so that workers never wait for each other.
CREATE TABLE variable_lists (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    list    jsonb NOT NULL,
    created timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON variable_lists USING hash (list);
CREATE INDEX ON files ((variables::bigint)) WHERE jsonb_typeof(variables) = 'number';

CREATE FUNCTION variables_in(variables jsonb) RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE jsonb_typeof(variables)
    WHEN 'number' THEN (SELECT list FROM variable_lists WHERE id = variables::bigint)
    ELSE variables END;

-- Pulled files ----------------------------------------------------------------------------------

-- For a file of a run or of a dated folder: the days that this covers, and when it was last wanted.
ALTER TABLE sightings ADD days tstzrange, ADD wanted_until timestamptz;
CREATE INDEX ON sightings (wanted_until) WHERE wanted_until IS NOT NULL;

-- The days of which a pull's sightings have been deleted. Adjacent days join into one range.
CREATE TABLE forgotten_days (
    folder text PRIMARY KEY,
    days   tstzmultirange NOT NULL
);
