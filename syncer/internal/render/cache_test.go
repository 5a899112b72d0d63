package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"headway/syncer/api"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

// fleet is n apps in apps/<i>, in turn a directory, a kustomization and a chart.
func fleet(n int) files {
	all := files{"base/kustomization.yaml": "resources: [base.yaml]", "base/base.yaml": configMap("base", "x")}
	for i := range n {
		maps.Copy(all, []files{
			{"a.yaml": configMap("a", "x")},
			{"kustomization.yaml": "resources: [a.yaml, ../../base]", "a.yaml": configMap("a", "x")},
			chart("{{ .Values.a }}", files{"values.yaml": "a: x"}),
		}[i%3].Under(fmt.Sprint("apps/", i)))
	}
	return all
}

func TestCommitRendersOnlyTheAppsThatReadWhatItChanged(t *testing.T) {
	t.Parallel()
	r, repo := private(t, Options{}), newGit(t)
	repo.Commit(fleet(6))
	var apps []*app
	inputs := map[*app]string{}
	for i := range 6 {
		apps = append(apps, newApp(t, r, from(repo.URL, fmt.Sprint("apps/", i))))
		inputs[apps[i]] = apps[i].must().parts[0].key
	}
	for _, step := range []struct {
		change files
		want   []int
	}{
		{files{"README.md": "x", "apps/1/unlisted.yaml": "x"}, nil},
		{files{"apps/0/a.yaml": configMap("a", "z")}, []int{0}},
		{files{"apps/3/new.yaml": configMap("new", "z")}, []int{3}},
		{files{"base/base.yaml": configMap("base", "z")}, []int{1, 4}},
		{files{"apps/5/values.yaml": "a: z"}, []int{5}},
		{files{"apps/2/.argocd-source.yaml": "helm: {values: 'a: z'}"}, []int{2}},
		{files{"apps/0/kustomization.yaml": "resources: [a.yaml]"}, []int{0}},
	} {
		before, notices, commit := r.Status().Renders, apps[0].notified.Load(), repo.Commit(step.change)
		r.hub.Refresh([]string{repo.URL})
		sandboxtest.Eventually(t, "a notice of the commit", func() bool { return apps[0].notified.Load() > notices })
		var changed []int
		for i, a := range apps {
			result := a.must()
			if result.Revisions[0].ID != commit {
				t.Errorf("app %d is at %s, want %s", i, result.Revisions[0].ID, commit)
			}
			if result.parts[0].key != inputs[a] {
				changed, inputs[a] = append(changed, i), result.parts[0].key
			}
		}
		if renders := r.Status().Renders - before; fmt.Sprint(changed) != fmt.Sprint(step.want) || renders != uint64(len(step.want)) {
			t.Errorf("%v changed the inputs of %v in %d renders, want %v", step.change, changed, renders, step.want)
		}
	}
}

func TestOnlyWhatARenderAskedForCounts(t *testing.T) {
	t.Parallel()
	r, repo := private(t, Options{}), newGit(t)
	repo.Commit(chart(`{{ .Capabilities.APIVersions.Has "example.com/v1/Widget" }} {{ .Values.at }}`, nil).Under("chart"))
	first := repo.Commit(files{"plain/a.yaml": configMap("a", "x")})
	plain, helm := newApp(t, r, from(repo.URL, "plain")), newApp(t, r, from(repo.URL, "chart", "helm: {parameters: [{name: at, value: $ARGOCD_APP_REVISION}]}"))
	plain.want("a=x")
	helm.want("web=false " + first)

	plain.APIVersions, helm.APIVersions = []string{"example.com/v1/Widget"}, []string{"example.com/v1/Widget"}
	helm.want("web=true " + first)
	second := repo.Commit(files{"README.md": "x"})
	helm.Refresh = true
	helm.want("web=true " + second)
	plain.want("a=x")
	// An operation on the older commit takes turns with the comparison, and neither renders again.
	for range 3 {
		helm.Revisions = []string{first}
		helm.want("web=true " + first)
		helm.Revisions = nil
		helm.want("web=true " + second)
	}
	if got := r.Status().Renders; got != 4 {
		t.Errorf("%d renders, want one of the directory and three of the chart", got)
	}
}

func TestErrorIsKeptUntilItsCauseChanges(t *testing.T) {
	t.Parallel()
	r, repo := private(t, Options{}), newGit(t)
	repo.Commit(files{"app/kustomization.yaml": "resources: [../base]"})
	a := newApp(t, r, from(repo.URL, "app"))
	a.Refresh = true
	for range 3 {
		if failure, ok := errors.AsType[*Error](a.wantError("base does not exist")); !ok || failure.Type != api.SourceKustomize {
			t.Errorf("the error is %#v", failure)
		}
	}
	repo.Commit(fleet(0))
	if a.want("base=x"); r.Status().Renders != 2 {
		t.Errorf("%d renders, want 2", r.Status().Renders)
	}
}

func TestGeneratePathsDecideWhichCommitsCount(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	first := repo.Commit(fleet(2))
	a := newApp(t, shared, from(repo.URL, "apps/1"))
	a.App.Annotations, a.Refresh = map[string]string{api.AnnotationGeneratePaths: ".; /shared/*.txt"}, true
	deployed := func(commit string) {
		a.App.Status.History = append(a.App.Status.History, api.HistoryEntry{Revision: commit, Source: &a.Sources[0]})
	}
	restart := func() {
		a.session = shared.Open(func() {})
		t.Cleanup(a.session.Close)
	}
	digest := a.want("a=x, base=x").Digest
	deployed(first)

	outside := repo.Commit(files{"base/base.yaml": configMap("base", "second"), "shared/a.md": ""})
	for range 2 {
		if result := a.want("a=x, base=x"); result.Digest != digest || result.Revisions[0].ID != outside {
			t.Errorf("a commit outside the paths gave %+v", result)
		}
		restart()
	}
	a.Exact = true
	a.want("a=x, base=second")
	a.Exact = false
	inside := repo.Commit(files{"shared/a.txt": ""})
	a.want("a=x, base=second")
	deployed(inside)
	repo.Commit(files{"base/base.yaml": configMap("base", "third")})
	a.want("a=x, base=second")
	a.Hard = true
	a.want("a=x, base=third")
	a.Hard = false
	a.want("a=x, base=third")
	deployed(strings.Repeat("0a", 20))
	a.want("a=x, base=third")
}

func TestSourcesOfOneBranchShareACommit(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	commit := func(i int) {
		change := chart(fmt.Sprint(i, " {{ .Values.n }}"), nil).Under("chart")
		change["values.yaml"] = fmt.Sprint("'n': ", i)
		repo.Commit(change)
	}
	commit(0)
	a := newApp(t, shared, from(repo.URL, "chart", "helm: {valueFiles: [$values/values.yaml]}"), "ref: values\ntargetRevision: HEAD\nrepoURL: "+repo.URL[:len(repo.URL)-len(".git")])
	var pushing sync.WaitGroup
	defer pushing.Wait()
	pushing.Go(func() {
		for i := 1; i <= 8; i++ {
			commit(i)
		}
	})
	a.Refresh = true
	for last := 0; last < 8; {
		var inChart, inValues int
		if _, err := fmt.Sscanf(summary(a.must()), "web=%d %d", &inChart, &inValues); err != nil || inChart != inValues || inChart < last {
			t.Fatalf("after commit %d came the chart of %d with the values of %d (%v)", last, inChart, inValues, err)
		}
		last = inChart
	}
}

func TestDeniedProjectGetsNothingThatWasKept(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	repo.Commit(fleet(1))
	a := newApp(t, shared, from(repo.URL, "apps/0"))
	a.want("a=x")
	before := repo.Requests()
	a.Refresh, a.Permit = true, func(string) error { return errors.New("not in sourceRepos") }
	if _ = a.wantError("not in sourceRepos"); repo.Requests() != before {
		t.Error("a repository that is not permitted was asked")
	}
}

func TestDamagedCacheIsFetchedAgain(t *testing.T) {
	t.Parallel()
	dir, repo := t.TempDir(), newGit(t)
	r, stop := start(dir, Options{})
	defer stop()
	repo.Commit(files{"app/a.yaml": configMap("a", "true-value")})
	newApp(t, r, from(repo.URL, "app")).want("a=true-value")
	for name, data := range gitserver.ReadDir(t, dir) {
		if err := os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll([]byte(data), []byte("true-value"), []byte("fake-value")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if newApp(t, r, from(repo.URL, "app")).want("a=true-value"); repo.Requests().Fetches != 2 {
		t.Errorf("%d fetches, want 2", repo.Requests().Fetches)
	}
}

// BenchmarkUntouchedApp is the cost, for each other app of a large repository, of a commit to one.
func BenchmarkUntouchedApp(b *testing.B) {
	r, repo := private(b, Options{}), newGit(b)
	repo.Commit(fleet(2000))
	var apps []*app
	for i := range 300 {
		apps = append(apps, newApp(b, r, from(repo.URL, fmt.Sprint("apps/", i))))
	}
	for _, a := range apps {
		a.must()
	}
	for i := 0; b.Loop(); i++ {
		if _, err := apps[i%len(apps)].render(); err != nil {
			b.Fatal(err)
		}
	}
}
