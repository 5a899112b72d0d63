package source

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"headway/syncer/internal/source/sourcetest"
)

func TestChartVersions(t *testing.T) {
	t.Parallel()
	site, hub := sourcetest.StartSite(t, ""), startHub(t, Options{})
	for _, version := range []string{"1.2.0", "1.10.0", "v2.0.0", "3.0.0-rc.1"} {
		site.Publish("web", version, sourcetest.Chart(t, "web", version))
	}
	u := newUser(t, hub)
	at := func(revision string) Spec {
		return Spec{Protocol: Chart, URL: site.URL + "/", Chart: "web", Revision: revision}
	}
	for revision, want := range map[string]string{"1.2.0": "1.2.0", "1.2": "1.2.0", "^1": "1.10.0", "*": "v2.0.0", "": "v2.0.0", "2.0.0": "v2.0.0", "3.0.0-rc.1": "3.0.0-rc.1"} {
		u.want(at(revision), "Chart.yaml", want, "version: "+want)
	}
	_ = u.wantError(at("4.0.0"), "Chart.yaml", `"4.0.0" of web was not found`, "the newest is v2.0.0")
	_ = u.wantError(Spec{Protocol: Chart, URL: site.URL, Chart: "wbe", Revision: "1.2.0"}, "Chart.yaml", `chart "wbe" was not found`)

	site.Publish("web", "1.11.0", sourcetest.Chart(t, "web", "1.11.0"))
	u.want(at("1.11.0"), "Chart.yaml", "1.11.0", "version: 1.11.0")
	u.want(at("1.*"), "Chart.yaml", "1.11.0", "version: 1.11.0")
	site.Publish("web", "1.12.0", sourcetest.Chart(t, "web", "1.12.0"))
	hub.Poke([]string{site.URL})
	u.await(at("1.*"), "Chart.yaml", has("1.12.0"))

	site.Publish("db", "1.0.0", sourcetest.Chart(t, "db", "1.0.0"))
	site.Put("/db-1.0.0.tgz", sourcetest.Chart(t, "db", "6.6.6"))
	_ = u.wantError(Spec{Protocol: Chart, URL: site.URL, Chart: "db", Revision: "1.0.0"}, "Chart.yaml", "does not have the digest")
}

func TestRegistry(t *testing.T) {
	t.Parallel()
	registry, hub := sourcetest.StartRegistry(t, marker), startHub(t, Options{})
	signIn := []string{"username", "ci", "password", marker, "insecureOCIForceHttp", "true"}
	u := newUser(t, hub,
		sourcetest.Secret("repository", append(signIn, "type", "helm", "enableOCI", "true", "url", registry.Host+"/charts")...),
		sourcetest.Secret("repo-creds", append(signIn, "type", "oci", "url", "oci://"+registry.Host+"/apps")...))

	registry.Push("charts/web", "1.0.0", sourcetest.ChartLayer, sourcetest.Chart(t, "web", "1.0.0"))
	registry.Push("charts/web", "1.1.0_7", sourcetest.ChartLayer, sourcetest.Chart(t, "web", "1.1.0+7"))
	for _, url := range []string{registry.Host + "/charts", "oci://" + registry.Host + "/charts"} {
		for revision, want := range map[string]string{"1.0.0": "1.0.0", "1.1.0+7": "1.1.0+7", "1.x": "1.1.0+7"} {
			u.want(Spec{Protocol: Chart, URL: url, Chart: "web", Revision: revision}, "Chart.yaml", want, "version: "+want)
		}
		_ = u.wantError(Spec{Protocol: Chart, URL: url, Chart: "web", Revision: "2.0.0"}, "Chart.yaml", "was not found")
	}

	push := func(tag, content string) string {
		return registry.Push("apps/shop", tag, sourcetest.TarLayer, sourcetest.Archive(t, files{"./prod/f": content}))
	}
	at := func(revision string) Spec {
		return Spec{Protocol: OCI, URL: "oci://" + registry.Host + "/apps/shop", Revision: revision}
	}
	first, second := push("v1.0.0", "first"), push("latest", "second")
	u.want(at("v1.0.0"), "prod/f", first, "first")
	u.want(at(first), "prod/f", first, "first")
	u.want(at("^1"), "prod/f", first, "first")
	u.want(at(""), "prod/f", second, "second")
	push("latest", "third")
	hub.Poke([]string{at("").URL})
	u.await(at(""), "prod/f", has("third"))

	registry.Push("apps/shop", "two", sourcetest.TarLayer, []byte("a"), []byte("b"))
	_ = u.wantError(at("two"), "f", "2 layers of content")
	registry.Push("apps/shop", "many", "text/plain", slices.Repeat([][]byte{{1}}, 11)...)
	_ = u.wantError(at("many"), "f", "11 layers")
	_ = newUser(t, hub, sourcetest.Secret("repository", "type", "oci", "url", at("").URL, "insecureOCIForceHttp", "true")).wantError(at(first), "prod/f", "401")
}

func TestIndexThatPointsIntoARegistry(t *testing.T) {
	t.Parallel()
	site, registry := sourcetest.StartSite(t, ""), sourcetest.StartRegistry(t, "")
	registry.Push("charts/web", "1.0.0", sourcetest.ChartLayer, sourcetest.Chart(t, "web", "1.0.0"))
	site.List("web", "1.0.0", "oci://"+registry.Host+"/charts/web:1.0.0", "")
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "type", "helm", "url", site.URL, "insecureOCIForceHttp", "true"))
	u.want(Spec{Protocol: Chart, URL: site.URL, Chart: "web", Revision: "1.0.0"}, "Chart.yaml", "1.0.0", "name: web")
}

func TestInputPastALimitNamesIt(t *testing.T) {
	t.Parallel()
	many := files{"f": "1"}
	for i := range 50 {
		many[fmt.Sprint("d/", i)] = fmt.Sprint(i)
	}
	noise := make([]byte, 65<<10)
	_, _ = rand.Read(noise)
	site, registry := sourcetest.StartSite(t, ""), sourcetest.StartRegistry(t, "")
	hub := startHub(t, Options{Limits: Limits{DownloadBytes: 64 << 10, UnpackedBytes: 1 << 20, Files: 50}})
	u := newUser(t, hub, sourcetest.Secret("repo-creds", "url", "oci://"+registry.Host, "type", "oci", "insecureOCIForceHttp", "true"))
	for name, row := range map[string]struct {
		files files
		want  []string
	}{
		"download": {files{"f": string(noise)}, []string{"limit of 64Ki", "--max-download-size"}},
		"unpacked": {files{"f": strings.Repeat("0", 1<<20+1)}, []string{"limit of 1Mi", "--max-unpacked-size"}},
		"files":    {many, []string{"limit of 50 files", "--max-files"}},
		"within":   {files{"f": strings.Repeat("0", 1<<20-4096)}, nil},
	} {
		repo := newGit(t)
		repo.Commit(row.files)
		site.Publish(name, "1.0.0", sourcetest.Archive(t, row.files.Under(name)))
		registry.Push(name, "latest", sourcetest.TarLayer, sourcetest.Archive(t, row.files))
		for _, spec := range []Spec{{URL: repo.URL}, {Protocol: Chart, URL: site.URL, Chart: name, Revision: "1.0.0"}, {Protocol: OCI, URL: "oci://" + registry.Host + "/" + name}} {
			if err := u.wantError(spec, "f", row.want...); row.want == nil && err != nil {
				t.Error(err)
			}
		}
	}
	site.Put("/huge/index.yaml", noise)
	_ = u.wantError(Spec{Protocol: Chart, URL: site.URL + "/huge", Chart: "web"}, "f", "--max-download-size")
	_ = u.wantError(Spec{Protocol: URL, URL: site.URL + "/huge/index.yaml"}, URLFile, "--max-download-size")
}

func TestNoArchiveEntryLeadsOutside(t *testing.T) {
	t.Parallel()
	s := scratch{t.TempDir(), Limits{}.withDefaults()}
	for _, name := range []string{"../f", "/f", "a/../../f", `..\f`, strings.Repeat("a/", 101) + "f"} {
		if _, err := s.unpack(bytes.NewReader(sourcetest.Archive(t, files{name: "x"})), false); err == nil || !strings.Contains(err.Error(), "outside the archive") {
			t.Errorf("entry %q: %v", name, err)
		}
	}
	link := func(name, to string) *tar.Header {
		return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}
	}
	tree, err := s.unpack(bytes.NewReader(sourcetest.Archive(t, files{"d/f": "x"}, link("in", "d/f"), link("up", "../f"), link("root", "/d/f"), link("loop", "loop"))), false)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"in": nil, "up": ErrOutside, "root": ErrOutside, "loop": ErrLinkLoop, "nope/../../f": ErrOutside} {
		if _, err := tree.Stat(t.Context(), name); fmt.Sprint(err) != fmt.Sprint(want) {
			t.Errorf("%s: %v, want %v", name, err, want)
		}
	}
}

const sampleIndex = `apiVersion: v1
entries:
  db:
  - version: 9.0.0
    urls: [db.tgz]
  "web":
  # The newest comes first.
  - annotations:
      changes: |
        - version: 0.0.0
          web: no

    dependencies:
    - name: db
      version: 9.0.0
    urls:
    - web-2.tgz
    version: 2.0.0
  -
    digest: abc
    urls:
      - web-1.tgz
    version: 1.0
  zoo: []
generated: "2024-01-01T00:00:00Z"
`

func TestEveryFormOfIndexGivesTheSameReleases(t *testing.T) {
	t.Parallel()
	want := []release{{Version: "2.0.0", URLs: []string{"web-2.tgz"}}, {Version: "1.0", Digest: "abc", URLs: []string{"web-1.tgz"}}}
	large := sampleIndex + strings.Repeat("# padding\n", largestParsedAtOnce/10)
	for name, text := range map[string]string{
		"small": sampleIndex, "large": large, "large with CRLF": "\ufeff" + strings.ReplaceAll(large, "\n", "\r\n"),
		"JSON": `{"apiVersion":"v1","entries":{"db":[{"version":"9.0.0"}],"web":[{"version":"2.0.0","urls":["web-2.tgz"]},{"version":"1.0","digest":"abc","urls":["web-1.tgz"]}]}}`,
	} {
		index := func() *io.SectionReader { return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))) }
		if got, err := readReleases(index(), "web"); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v\n%s", name, err, cmp.Diff(want, got))
		}
		if got, err := readReleases(index(), "absent"); err != nil || len(got) > 0 {
			t.Errorf("%s: a chart that is not listed has %v, %v", name, got, err)
		}
	}
}
