-- +goose Up

-- Ends a transaction that worked from a guess about some rows, when it was wrong.
-- +goose StatementBegin
CREATE FUNCTION saga_stale() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE serialization_failure USING MESSAGE = 'a row is not as the service assumed; it will read the row and try again';
END $$;
-- +goose StatementEnd
