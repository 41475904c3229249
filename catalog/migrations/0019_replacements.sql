ALTER TABLE files
    -- Sentences for the file's outcome: what it replaced or was kept beside, and what it lost.
    ADD replaces       text,
    ADD replaced_by    text,
    ADD replaced_items integer NOT NULL DEFAULT 0,
    -- Its XML record goes by this name, if a different file has the record of its own name.
    ADD record_name    text;

-- A dataset's span leaves out the images and bulletins that lie beside its data.
UPDATE datasets SET changes = changes + 1 WHERE cardinality(kinds) > 1;
