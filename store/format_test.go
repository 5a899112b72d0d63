package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"headway/syncer/api"
	"headway/syncer/model"
)

const newerFormat = `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1);`

// build makes a database from the first format's SQL text, and then runs more on it.
func build(t *testing.T, more string) (dir string) {
	t.Helper()
	text, err := os.ReadFile("testdata/format1.sql")
	check(t, err)
	dir = t.TempDir()
	db, err := connect(filepath.Join(dir, fileName), "", 1)
	check(t, err)
	_, err = db.ExecContext(t.Context(), string(text)+more)
	check(t, err)
	check(t, db.Close())
	return dir
}

// column returns the first column of a query on the database in dir, read with none of the store's code.
func column(t *testing.T, dir, query string) (values []string) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, fileName))
	check(t, err)
	defer func() { check(t, db.Close()) }()
	var list string
	check(t, db.QueryRowContext(t.Context(), `WITH found (value) AS (`+query+`) SELECT json_group_array(value) FROM found`).Scan(&list))
	check(t, json.Unmarshal([]byte(list), &values))
	return values
}

// sampleOperations reads every operation of the sample, oldest first.
func sampleOperations(t *testing.T, s *Store) (ops []*model.Operation) {
	t.Helper()
	for _, id := range slices.Backward(strings.Fields(ids(t, s, Filter{}))) {
		op, err := s.Operation(t.Context(), id)
		check(t, err)
		ops = append(ops, op)
	}
	return ops
}

func TestFirstFormatOpensWhole(t *testing.T) {
	t.Parallel()
	dir, ctx := build(t, ""), t.Context()
	stored := column(t, dir, `
		SELECT data FROM (SELECT id, -1 AS attempt, 0 AS position, data FROM operations UNION ALL SELECT * FROM steps) ORDER BY id, attempt, position`)
	s := openIn(t, dir)

	// Written out again, the values must have every stored field: none was renamed or removed.
	ops := sampleOperations(t, s)
	var again [][]byte
	for _, op := range ops {
		rows, err := encode(op)
		check(t, err)
		again = append(append(again, rows.head), slices.Concat(rows.steps...)...)
	}
	var got, want any
	check(t, json.Unmarshal([]byte("["+string(bytes.Join(again, []byte(",")))+"]"), &got))
	check(t, json.Unmarshal([]byte("["+strings.Join(stored, ",")+"]"), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}

	entries, err := s.Audit(ctx, AuditFilter{})
	check(t, err)
	trail := []AuditEntry{{ID: 1, Time: epoch, Actor: "ada", Address: "192.0.2.1", Action: "sync", App: "shop", Detail: "prune", Error: "permission denied", Result: Refused}}
	if diff := cmp.Diff(trail, entries); diff != "" || !s.Revoked("15b37e0fda8c807210eb24877b9824eeccba638e0d4ca013b1d9c842d583c609") {
		t.Errorf("the audit trail or the revoked session is lost\n%s", diff)
	}
	if got := ids(t, s, Filter{App: "shop", Phase: api.Failed, Kind: model.KindSync, Actor: "ada", Before: "op-2"}); got != "op-1" {
		t.Errorf("the filters find %q", got)
	}

	running := ops[1]
	running.Phase, running.Steps()[0].State = api.Succeeded, model.StepSucceeded
	check(t, s.SaveOperation(ctx, running))
	ended, err := s.Operation(ctx, running.ID)
	if check(t, err); !cmp.Equal(ended, running) {
		t.Errorf("the operation that ran during the upgrade ended as %+v", ended)
	}
}

// The sample guards only what it holds. A field or a word that is added later needs a sample of its own here.
func TestSampleHoldsEveryFieldAndWord(t *testing.T) {
	t.Parallel()
	filled, words := map[string]bool{}, map[any]bool{}
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case kind == reflect.Pointer:
			visit(v.Elem())
		case kind == reflect.Slice:
			for _, item := range v.Seq2() {
				visit(item)
			}
		case kind == reflect.String:
			words[v.Interface()] = true
		case kind == reflect.Struct && v.Type().PkgPath() == reflect.TypeFor[model.Operation]().PkgPath():
			for field, value := range v.Fields() {
				name := v.Type().Name() + "." + field.Name
				filled[name] = filled[name] || !value.IsZero() && field.Tag.Get("json") != "" || field.Tag.Get("json") == "-"
				visit(value)
			}
		}
	}
	const addedSince = `UPDATE operations SET data = json_set(data, '$.superseded', json('true'),
			'$.reason', json('{"code": "Immutable", "summary": "it cannot change", "fields": ["spec.selector"]}'),
			'$.applied', json('{"options": ["prune"], "parameters": [{"name": "replicas", "value": "3"}], "images": ["shop:1"],
				"partial": true, "leftOut": [{"kind": "Service", "name": "web"}], "kept": "all"}')) WHERE id = 'op-1';
		INSERT INTO steps SELECT operation, attempt, position + 100 * key + 100, json_set(data, '$.state', value) FROM steps, json_each('["Applied", "Stopped"]');
		UPDATE steps SET data = json_set(data, '$.reply', 'pruned', '$.images', json('["shop:1"]'));`
	visit(reflect.ValueOf(sampleOperations(t, openIn(t, build(t, addedSince)))))
	for name, isFilled := range filled {
		if !isFilled {
			t.Errorf("%s has no JSON name, or is in no sample", name)
		}
	}
	for _, word := range []any{
		model.KindSync, model.KindSelfHeal, model.KindRollback, model.KindDelete, model.KindForceDelete,
		api.Running, api.Terminating, api.Succeeded, api.Failed, api.Error,
		api.PreSync, api.Sync, api.PostSync, api.SyncFail, api.PreDelete, api.Delete, api.PostDelete,
		model.ActionCreate, model.ActionUpdate, model.ActionUnchanged, model.ActionReplace, model.ActionRecreate,
		model.ActionHook, model.ActionPrune, model.ActionDelete, model.ActionKeep,
		model.StepPending, model.StepRunning, model.StepWaiting, model.StepSucceeded, model.StepFailed, model.StepSkipped, model.StepApplied, model.StepStopped, model.KeptAll,
		model.RemedySync, model.RemedySyncAnyway, model.RemedyRecreate, model.RemedyRollback, model.RemedyTerminate, model.RemedyRefresh, model.RemedyResume,
		model.RemedyConfirm, model.RemedyDeleteResource, model.RemedyResumeDelete, model.RemedyKeepResources, model.RemedyForceDelete, model.RemedyLogs,
	} {
		if !words[word] {
			t.Errorf("the %T %q is not spelt as it is stored", word, word)
		}
	}
}

// An edit of a migration would reach new files, and no old one.
func TestUpgradedFileHasTheTablesOfANewOne(t *testing.T) {
	t.Parallel()
	const layout = `
		SELECT json_array(s.name, c.name, c.type, c."notnull", c.pk) || '' FROM sqlite_schema s, pragma_table_info(s.name) c
		UNION SELECT json_array(s.name, c.seqno, c.name) || '' FROM sqlite_schema s, pragma_index_info(s.name) c`
	upgraded, fresh := build(t, ""), t.TempDir()
	check(t, openIn(t, upgraded).Close())
	check(t, openIn(t, fresh).Close())
	if diff := cmp.Diff(column(t, fresh, layout), column(t, upgraded, layout)); diff != "" {
		t.Error(diff)
	}
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"wal", "delete"} {
		dir := build(t, newerFormat+`PRAGMA journal_mode = `+mode)
		before, err := os.ReadFile(filepath.Join(dir, fileName))
		check(t, err)
		if _, err := Open(t.Context(), dir, ""); err == nil || !strings.Contains(err.Error(), "a newer release") {
			t.Errorf("Open gives %v", err)
		}
		if after, _ := os.ReadFile(filepath.Join(dir, fileName)); !bytes.Equal(before, after) {
			t.Errorf("a file in the journal mode %s was changed", mode)
		}
	}
}

func TestDamagedFileIsSetAside(t *testing.T) {
	t.Parallel()
	dir, junk := t.TempDir(), bytes.Repeat([]byte("junk"), 2000)
	check(t, os.WriteFile(filepath.Join(dir, fileName), junk, 0o600))
	check(t, openIn(t, dir).SaveOperation(t.Context(), operation("op", "shop", epoch)))
	kept, err := filepath.Glob(filepath.Join(dir, "headway-damaged-*.db"))
	if check(t, err); len(kept) != 1 {
		t.Fatalf("kept %v", kept)
	}
	if data, _ := os.ReadFile(kept[0]); !bytes.Equal(data, junk) {
		t.Error("the damaged file was changed")
	}
}

func TestBackupOfAnOpenStoreIsRestored(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	s := openIn(t, dir)
	check(t, s.SaveOperation(ctx, operation("before", "shop", epoch, "step")))
	var backup bytes.Buffer
	check(t, Backup(ctx, dir, &backup))
	check(t, s.SaveOperation(ctx, operation("after", "shop", epoch, "step")))

	newer, err := os.ReadFile(filepath.Join(build(t, newerFormat), fileName))
	check(t, err)
	for name, bad := range map[string][]byte{"empty": nil, "text": []byte("Error from server: pod not found"), "cut": backup.Bytes()[:backup.Len()/2], "newer": newer} {
		if err := Restore(ctx, dir, bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), "nothing was changed") {
			t.Errorf("a backup that is %s gives %v", name, err)
		}
	}
	check(t, Restore(ctx, dir, &backup))
	if got := ids(t, s, Filter{}); got != "after before" {
		t.Errorf("the open history became %q", got)
	}
	check(t, s.Close())
	if got := ids(t, openIn(t, dir), Filter{}); got != "before" {
		t.Errorf("the restored history is %q", got)
	}
	kept, _ := filepath.Glob(filepath.Join(dir, "headway-replaced-*.db"))
	if scratch, _ := filepath.Glob(filepath.Join(dir, "scratch*")); len(kept) != 1 || len(scratch) > 0 {
		t.Errorf("the directory has %v and %v, want only the replaced history", kept, scratch)
	}
}

// watcher looks at the data directory while the backup is being sent.
type watcher struct {
	dir     string
	scratch []string
}

func (w *watcher) Write(data []byte) (n int, err error) {
	w.scratch, err = filepath.Glob(filepath.Join(w.dir, "scratch*"))
	return len(data), err
}

func TestBackupThatIsKilledWhileSendingLeavesNoCopy(t *testing.T) {
	t.Parallel()
	w := &watcher{dir: build(t, "")}
	if check(t, Backup(t.Context(), w.dir, w)); len(w.scratch) > 0 {
		t.Errorf("%v would be left", w.scratch)
	}
}
