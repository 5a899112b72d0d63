-- +goose Up
CREATE TABLE changes (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    at        INTEGER NOT NULL,
    -- What one write did to one object.
    data      TEXT NOT NULL,
    UNIQUE (operation, at)
) STRICT;

ALTER TABLE audit ADD COLUMN refused INTEGER NOT NULL DEFAULT 0;
-- The ID of the operation that the entry began, if any.
ALTER TABLE audit ADD COLUMN operation TEXT NOT NULL DEFAULT '';
