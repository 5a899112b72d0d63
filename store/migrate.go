package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"

	"headway/syncer/api"
)

//go:embed migrations
var migrations embed.FS

// redactedFormat is the first in which no row holds the credentials of a URL.
const redactedFormat = 2

var errNewer = errors.New("a newer release of Headway wrote this history")

// upgrade runs the migrations of a directory, and returns the format that it found.
func upgrade(ctx context.Context, db *sql.DB, kind goose.Dialect, dir string, option goose.ProviderOption) (int64, error) {
	files, err := fs.Sub(migrations, dir)
	if err != nil {
		return 0, err
	}
	provider, err := goose.NewProvider(kind, db, files, goose.WithDisableGlobalRegistry(true), option)
	if err != nil {
		return 0, err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return 0, err
	}
	if found > known {
		return 0, fmt.Errorf("%w (format %d, and this release reads up to %d): run that release, or restore a backup from before the upgrade", errNewer, found, known)
	}
	_, err = provider.Up(ctx)
	return found, err
}

func migrate(ctx context.Context, db *sql.DB) error {
	found, err := upgrade(ctx, db, goose.DialectSQLite3, "migrations", goose.WithGoMigrations(goose.NewGoMigration(redactedFormat, &goose.GoFunc{RunTx: redactRows}, nil)))
	if err != nil {
		return err
	}
	if found > 0 && found < redactedFormat {
		// Free pages and the log still hold the rows as they were.
		if _, err := db.ExecContext(ctx, `VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`); err != nil {
			slog.WarnContext(ctx, "the history could not be compacted, so its free pages may hold the credentials of old URLs; a backup does not", "error", err)
		}
	}
	return nil
}

// projectPrefix begins the audit entry of a repository that belongs to a project.
var projectPrefix = regexp.MustCompile(`^[a-z0-9-]+/`)

// redactRows takes the credentials out of every URL in the history.
func redactRows(ctx context.Context, tx *sql.Tx) error {
	inJSON := func(data string) string { return string(api.RedactJSON([]byte(data))) }
	inRepository := func(detail string) string {
		project := projectPrefix.FindString(detail)
		return project + api.Redact(detail[len(project):])
	}
	for _, column := range []struct {
		table, name, key, where string
		redact                  func(string) string
	}{
		{"operations", "data", "id", "true", inJSON},
		{"steps", "data", "operation, attempt, position", "true", inJSON},
		{"audit", "detail", "id", "action IN ('add-repository', 'remove-repository')", inRepository},
		{"audit", "detail", "id", "true", api.RedactText},
		{"audit", "error", "id", "true", api.RedactText},
	} {
		keys := strings.Count(column.key, ",") + 1
		query := fmt.Sprintf(`SELECT %s, %s FROM %s WHERE %s AND %[1]s GLOB '*[@?#&;\]*'`, column.name, column.key, column.table, column.where)
		update := fmt.Sprintf(`UPDATE %s SET %s = $1 WHERE (%s) = (%s)`, column.table, column.name, column.key, placeholdersFrom(2, keys))
		err := eachRow(ctx, tx, query, nil, func(rows *sql.Rows) (bool, error) {
			values, err := scanValues(rows, 1+keys)
			if err != nil {
				return false, err
			}
			if text, ok := values[0].(string); ok {
				if values[0] = column.redact(text); values[0] != text {
					_, err = tx.ExecContext(ctx, update, values...)
				}
			}
			return true, err
		})
		if err != nil {
			return fmt.Errorf("redact %s: %w", column.table, err)
		}
	}
	return nil
}

// scanValues reads a row whose columns may have any type.
func scanValues(rows *sql.Rows, count int) ([]any, error) {
	values, targets := make([]any, count), make([]any, count)
	for i := range values {
		targets[i] = &values[i]
	}
	return values, rows.Scan(targets...)
}
