package render

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"headway/syncer/internal/source"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

func TestNothingOutsideTheRepositoryIsRead(t *testing.T) {
	t.Parallel()
	outside := filepath.Join(t.TempDir(), "outside")
	up := strings.Repeat("../", 30) + outside[1:]
	free := "--enable-helm --load-restrictor LoadRestrictionsNone"
	kustomize := func(text string) row { return row{app: files{"kustomization.yaml": text}, buildOptions: free} }
	rows := map[string]row{
		"link":                    {app: files{"a.yaml": "-> " + up + "/a.yaml"}},
		"absolute link":           {app: files{"a.yaml": "-> " + outside + "/a.yaml"}},
		"chain of links":          {app: files{"a.yaml": "-> ../b/a.yaml"}, root: files{"b": "-> c", "c": "-> " + up}},
		"loop of links":           {app: files{"a.yaml": "-> b.yaml", "b.yaml": "-> a.yaml"}},
		"path":                    {root: files{"app": "-> " + up}},
		"value file":              {app: chart("{{ .Values }}", nil), options: "helm: {valueFiles: [" + up + "/a.yaml], ignoreMissingValueFiles: true}"},
		"absolute value file":     {app: chart("{{ .Values }}", nil), options: "helm: {valueFiles: [" + outside + "/a.yaml]}"},
		"value file URL":          {app: chart("{{ .Values }}", nil), options: "helm: {valueFiles: ['file://" + outside + "/a.yaml']}"},
		"value glob":              {app: chart("{{ .Values }}", nil), options: "helm: {valueFiles: ['" + up + "/*']}"},
		"file parameter":          {app: chart("{{ .Values }}", nil), options: "helm: {fileParameters: [{name: a, path: " + up + "/a.yaml}]}"},
		"link in a chart":         {app: chart(`{{ .Files.Get "f" }}`, files{"f": "-> " + outside + "/a.yaml"})},
		"loop in a chart":         {app: chart("x", files{"again": "-> ."})},
		"dependency":              {app: chart("x", files{"Chart.yaml": "name: a\nversion: 1.0.0\ndependencies: [{name: b, repository: 'file://" + outside + "'}]"})},
		"schema":                  {app: chart("x", files{"values.schema.json": `{"$ref": "file://` + outside + `/a.json"}`})},
		"Kustomize base":          kustomize("resources: [" + up + "]"),
		"Kustomize file":          kustomize("resources: [" + outside + "/a.yaml]"),
		"Kustomize generator":     kustomize("configMapGenerator: [{name: a, files: [" + outside + "/a.yaml]}]"),
		"Kustomize patch":         kustomize("patches: [{path: " + up + "/a.yaml}]"),
		"Kustomize chart home":    kustomize("helmGlobals: {chartHome: " + up + "}\nhelmCharts: [{name: web}]"),
		"Jsonnet import":          {app: files{"a.jsonnet": "importstr '" + up + "/a.yaml'"}},
		"absolute Jsonnet import": {app: files{"a.jsonnet": "importstr '" + outside + "/a.yaml'"}},
		"Jsonnet library":         {app: files{"a.jsonnet": "import 'a.json'"}, options: "directory: {jsonnet: {libs: [" + up + "]}}"},
	}
	whenAbsent := map[string]string{}
	for name, r := range rows {
		whenAbsent[name] = r.start(t).wantError().Error()
	}
	if err := os.Mkdir(outside, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range (files{"a.yaml": configMap("a", marker), "a.json": `{"const": "` + marker + `"}`, "kustomization.yaml": "resources: [a.yaml]", "Chart.yaml": "name: b\nversion: 1.0.0"}) {
		if err := os.WriteFile(filepath.Join(outside, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, r := range rows {
		if got := r.start(t).wantError().Error(); got != whenAbsent[name] || strings.Contains(got, marker) {
			t.Errorf("%s: the error is\n%s\nand with no file there\n%s", name, got, whenAbsent[name])
		}
	}
}

func TestNoErrorShowsASecretValue(t *testing.T) {
	t.Parallel()
	secret := func(value string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  word: " + value + "\n"
	}
	nameless := strings.Replace(secret(marker), "name: db", "title: db", 1)
	kustomize := func(text, file string) row {
		return row{app: files{"kustomization.yaml": text, "a.yaml": file, "a.env": file}}
	}
	helm := func(template string, more files) row {
		more["templates/s.yaml"], more["values.yaml"] = secret(template), "word: "+marker+"{{\n"
		return row{app: chart("x", more)}
	}
	for name, r := range map[string]row{
		"alias":             {app: files{"a.yaml": secret("*" + marker)}},
		"tag":               {app: files{"a.yaml": secret("!!int " + marker)}},
		"key":               {app: files{"a.yaml": secret("{{" + marker + "}}")}},
		"no name":           {app: files{"a.yaml": nameless}},
		"Jsonnet":           {app: files{"a.jsonnet": `{ kind: "Secret", stringData: { word: "` + marker + `" x } }`}},
		"Kustomize, alias":  kustomize("resources: [a.yaml]", secret("*"+marker)),
		"Kustomize, name":   kustomize("resources: [a.yaml]", nameless),
		"Kustomize, kind":   kustomize("resources: [a.yaml]", strings.Replace(secret(marker), "kind", "knid", 1)),
		"patch":             kustomize("patches: [{path: a.yaml}]", nameless),
		"inline patch":      kustomize(fmt.Sprintf("patches: [{patch: %q}]", nameless), ""),
		"JSON patch":        kustomize("resources: [a.yaml]\npatches:\n- target: {kind: Secret}\n  patch: |\n    - op: test\n      path: /x/y\n      value: "+marker, secret("x")),
		"literal":           kustomize("secretGenerator:\n- name: a\n  literals:\n  - "+marker, ""),
		"repeated literal":  kustomize("secretGenerator:\n- name: a\n  literals: [a="+marker+", a="+marker+"]", ""),
		"env file":          kustomize("secretGenerator: [{name: a, envs: [a.env]}]", "a="+marker+"\xff\n"),
		"env file, no key":  kustomize("secretGenerator: [{name: a, envs: [a.env]}]", marker+"\n"+marker+"\n"),
		"Helm, tpl":         helm("{{ tpl .Values.word . }}", files{}),
		"Helm, range":       helm("{{ range .Values.word }}{{ end }}", files{}),
		"Helm, fail":        helm("{{ fail (b64enc .Values.word) }}", files{}),
		"Helm, output":      helm("*{{ .Values.word }}", files{}),
		"Helm, schema":      helm("x", files{"values.schema.json": `{"properties": {"word": {"pattern": "^a$", "format": "uuid"}}}`}),
		"Helm, parameter":   {app: chart("x", nil), options: "helm: {parameters: [{name: 'a[x]', value: " + marker + "}]}"},
		"Helm, plain key":   {app: chart(`{{ fail (printf "bad %s" (b64enc .Values.url)) }}`, nil), options: "helm: {valuesObject: {url: " + marker + "}}"},
		"Helm, changed":     {app: chart(`{{ fail (lower .Values.url) }}`, nil), options: "helm: {valuesObject: {url: " + strings.ToUpper(marker) + "}}"},
		"Jsonnet, error":    {app: files{"a.jsonnet": "local word = importstr 'word.txt';\nerror 'bad ' + word", "word.txt": marker}},
		"Helm, other value": {app: chart("{{ fail .Values.db.password }}", nil), options: "helm: {valuesObject: {db: {password: " + marker + "}}}"},
	} {
		text := r.start(t).wantError().Error()
		for _, form := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker))[:16], strings.Trim(fmt.Sprintf("%d", []byte(marker)), "[]")} {
			if strings.Contains(text, form) {
				t.Errorf("%s: %s", name, text)
			}
		}
	}
}

const endless = `{{ range until 100000 }}{{ range 1000000000 }}{{ end }}{{ end }}`

func TestRenderPastALimitFailsAlone(t *testing.T) {
	t.Parallel()
	bomb := configMap("a", "&a "+strings.Repeat("x", 1<<10)) + "spec: [" + strings.Repeat("*a, ", 70) + "]\n"
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	repo := newGit(t)
	repo.Commit(files{"fine/a.yaml": configMap("a", "x"), "aliases/a.yaml": bomb, "laughs/a.yaml": configMap("a", "x") + laughs, "file/a.yaml": strings.Repeat("#", 64<<10+1)})
	repo.Commit(chart(`{{ repeat 70000 "x" }}`, nil).Under("output"))
	repo.Commit(chart(`{{ $all := list }}{{ range 100000 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}`, nil).Under("memory"))
	repo.Commit(chart(endless, nil).Under("time"))

	r := private(t, Options{ManifestBytes: 64 << 10, MemoryBytes: 128 << 20})
	for path, want := range map[string]string{
		"aliases": "limit of 64Ki", "laughs": "excessive aliasing", "file": "file/a.yaml is larger than the limit of 64Ki", "output": "--max-manifest-size", "memory": "limit of 128Mi",
	} {
		_ = newApp(t, r, from(repo.URL, path)).wantError(path, want)
		newApp(t, r, from(repo.URL, "fine")).want("a=x")
	}
	hasty := private(t, Options{Timeout: 500 * time.Millisecond})
	a := newApp(t, hasty, from(repo.URL, "time"))
	_ = a.wantError("longer than the limit of 500ms", "--render-timeout")
	if _ = a.wantError("--render-timeout"); hasty.Status().Renders != 1 {
		t.Error("an endless render was started again at once")
	}
}

func TestEndlessRendersMakeWayForOthers(t *testing.T) {
	t.Parallel()
	r, repo := private(t, Options{Workers: 1, Timeout: time.Hour}), newGit(t)
	repo.Commit(files{"fine/a.yaml": configMap("a", "x"), "loop/a.jsonnet": "local f(n) = std.foldl(function(a, b) if n == 0 then a else f(n - 1), std.range(0, 99), 0); f(9)"})
	var stuck sync.WaitGroup
	t.Cleanup(stuck.Wait)
	for range 2 {
		a := newApp(t, r, from(repo.URL, "loop"))
		stuck.Go(func() { _, _ = a.render() })
	}
	sandboxtest.Eventually(t, "both endless renders to run", func() bool { return r.Status().Busy == 2 })
	newApp(t, r, from(repo.URL, "fine")).want("a=x")
}

func TestHungRemoteBaseHoldsNoProcess(t *testing.T) {
	t.Parallel()
	r, server := private(t, Options{Workers: 1}), gitserver.Start(t, gitserver.Options{})
	repo, proxy := server.Repo(t, "shop"), faultproxy.Start(t, server.URL, nil)
	hang := proxy.Hang(faultproxy.All)
	repo.Commit(fleet(1))
	repo.Commit(files{"remote/kustomization.yaml": "resources: ['" + proxy.Via(repo.URL) + "//base']"})
	var waiting sync.WaitGroup
	defer waiting.Wait()
	a := newApp(t, r, from(repo.URL, "remote"))
	waiting.Go(func() {
		sandboxtest.Poll(t.Context(), sandboxtest.Timeout, func() bool {
			_, err := a.render()
			return err == nil
		})
	})
	sandboxtest.Eventually(t, "the render to wait outside the pool", func() bool { return hang.Hits() > 0 && r.Status().Busy == 0 })
	newApp(t, r, from(repo.URL, "apps/0")).want("a=x")
	hang.End()
	waiting.Wait()
	a.want("base=x")
}

func TestIdleProcessesExitAndADeadOneIsReplaced(t *testing.T) {
	t.Parallel()
	r, repo := private(t, Options{}), newGit(t)
	repo.Commit(fleet(1))
	a := newApp(t, r, from(repo.URL, "apps/0"))
	a.Hard = true
	a.want("a=x")
	idle := func() *process {
		proc, err := r.pool.take()
		if err != nil {
			t.Fatal(err)
		}
		r.pool.put(proc)
		return proc
	}
	idle().kill()
	a.want("a=x")
	proc := idle()
	if r.pool.retireIdle(time.Now().Add(keepLast + time.Second)); proc.cmd.ProcessState == nil {
		t.Error("an idle process still runs")
	}
}

func TestFewTreesThatStandForManyFilesAreRefused(t *testing.T) {
	t.Parallel()
	r, stop := startOn(source.New(source.Options{Dir: t.TempDir(), Limits: source.Limits{Files: 200}}), Options{})
	defer stop()
	repo := newGit(t)
	repo.Commit(files{"notes.txt": ""})
	// Each round puts four copies of the whole tree beside it.
	repo.Git("read-tree", "main")
	for round := range 4 {
		tree := repo.Git("write-tree")
		for i := range 4 {
			repo.Git("read-tree", fmt.Sprint("--prefix=", round, "-", i), tree)
		}
	}
	repo.Reset(repo.Git("commit-tree", "-m", "Nest", repo.Git("write-tree")))
	_ = newApp(t, r, from(repo.URL, ".", "directory: {recurse: true}")).wantError("the render reads more than the limit of 200 files")
}
