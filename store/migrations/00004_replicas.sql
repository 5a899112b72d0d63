-- +goose Up
-- When a process took this account of the operation, and how it knew.
ALTER TABLE operations ADD COLUMN recorded_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE operations ADD COLUMN basis INTEGER NOT NULL DEFAULT 0;
