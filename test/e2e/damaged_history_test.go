package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

func TestHistoryWorksAgainAfterOnePageIsDamaged(t *testing.T) {
	t.Parallel()
	const pageSize = 4096
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	before := app.Ended(app.MustSync()).ID
	h.Admin() // The sign-in is the audit trail's first entry.
	h.Stop()

	path := filepath.Join(h.DataDir, "headway.db")
	data, err := os.ReadFile(path)
	scope.Check(t, err)
	at := bytes.Index(data, []byte("sign-in"))
	clear(data[at-at%pageSize:][:pageSize])
	scope.Check(t, os.WriteFile(path, data, 0o600))
	h.Start()

	after := app.Request("/sync", "{}").ID()
	admin := h.Admin()
	if trail := admin.Get("/api/v1/audit"); !strings.Contains(trail, app.Name) {
		t.Errorf("the audit trail lacks the new sync: %s", trail)
	}
	awaitShown(h, admin, "/api/v1/operations", before, after)
	kept, err := filepath.Glob(filepath.Join(h.DataDir, "headway-damaged-*.db"))
	if scope.Check(t, err); len(kept) != 1 {
		t.Fatalf("set aside: %v", kept)
	}
	awaitShown(h, admin, "/system", "was damaged", filepath.Base(kept[0]))
}
