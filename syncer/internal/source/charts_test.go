package source

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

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
	hub.Refresh([]string{site.URL})
	u.await(at("1.*"), "Chart.yaml", has("1.12.0"))
}

func TestStaleDigestIsAWarning(t *testing.T) {
	t.Parallel()
	site := sourcetest.StartSite(t, "")
	site.Publish("web", "1.0.0", sourcetest.Chart(t, "web", "1.0.0"))
	site.Publish("db", "1.0.0", sourcetest.Chart(t, "db", "0.9.0"))
	site.Put("/db-1.0.0.tgz", sourcetest.Chart(t, "db", "1.0.0"))
	u := newUser(t, startHub(t, Options{}))
	for _, row := range []struct {
		chart    string
		warnings int
	}{{"db", 1}, {"web", 0}, {"db", 1}} {
		pass := u.Begin(u.access)
		_, err := pass.Open(t.Context(), Spec{Protocol: Chart, URL: site.URL, Chart: row.chart, Revision: "1.0.0"})
		if got := pass.Warnings(); err != nil || len(got) != row.warnings || len(got) > 0 && !strings.Contains(got[0], "db 1.0.0") {
			t.Errorf("%s has the warnings %q and the error %v", row.chart, got, err)
		}
		pass.End(true)
	}
}

func TestChartHostsGetHelmsHeaders(t *testing.T) {
	t.Parallel()
	site := sourcetest.StartSite(t, "")
	site.Publish("web", "1.0.0", sourcetest.Chart(t, "web", "1.0.0"))
	site.Put("/values.yaml", []byte("color: red"))
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch isFile := r.URL.Path == "/values.yaml"; {
		case !strings.Contains(r.UserAgent(), "headway") || !isFile && !strings.HasPrefix(r.UserAgent(), "Helm/"):
			w.WriteHeader(http.StatusForbidden)
		case strings.HasSuffix(r.URL.Path, ".tgz") && r.Header.Get("Accept") != "application/gzip,application/octet-stream":
			fmt.Fprint(w, `{"name": "web-1.0.0.tgz"}`)
		default:
			site.ServeHTTP(w, r)
		}
	}))
	defer host.Close()
	u := newUser(t, startHub(t, Options{}))
	u.want(Spec{Protocol: Chart, URL: host.URL, Chart: "web", Revision: "1.0.0"}, "Chart.yaml", "1.0.0", "name: web")
	u.want(Spec{Protocol: URL, URL: host.URL + "/values.yaml"}, URLFile, "", "red")
}

func TestLayersOfChartsAndArtifacts(t *testing.T) {
	t.Parallel()
	const flux = "application/vnd.cncf.flux.content.v1.tar+gzip"
	registry := sourcetest.StartRegistry(t, "")
	plain := sourcetest.Secret("repo-creds", "url", "oci://"+registry.Host, "type", "oci", "insecureOCIForceHttp", "true")
	chart := sourcetest.Layer{MediaType: sourcetest.ChartLayer, Data: sourcetest.Chart(t, "web", "1.0.0")}
	extra := sourcetest.Layer{MediaType: sourcetest.TarLayer, Data: sourcetest.Archive(t, files{"f": "extra"})}
	provenance := sourcetest.Layer{MediaType: "application/vnd.cncf.helm.chart.provenance.v1.prov", Data: []byte("signed")}
	u := newUser(t, startHub(t, Options{}), plain)
	for name, layers := range map[string][]sourcetest.Layer{
		"extra": {extra, chart, provenance},
		"early": {{MediaType: earlyChartLayer, Data: chart.Data}},
	} {
		digest := registry.PushLayers(name, "1.0.0", sourcetest.ChartConfig, layers...)
		u.want(Spec{Protocol: Chart, URL: registry.Host, Chart: name, Revision: "1.0.0"}, "Chart.yaml", "1.0.0", "name: web")
		u.want(Spec{Protocol: OCI, URL: "oci://" + registry.Host + "/" + name, Revision: "1.0.0"}, "Chart.yaml", digest, "name: web")
	}
	for _, revision := range []string{"1.0.0", "1.x"} {
		_ = u.wantError(Spec{Protocol: OCI, URL: "oci://" + registry.Host + "/charts", Chart: "web", Revision: revision}, "Chart.yaml", "may have to be oci://"+registry.Host+"/charts/web")
	}

	digest := registry.PushLayers("flux", "latest", "application/vnd.cncf.flux.config.v1+json", sourcetest.Layer{MediaType: flux, Data: extra.Data}, provenance)
	spec := Spec{Protocol: OCI, URL: "oci://" + registry.Host + "/flux"}
	_ = u.wantError(spec, "f", flux, "--oci-layer-media-types")
	u.access.Settings = snapshot(plain, sourcetest.ConfigMap("argocd-cmd-params-cm", "reposerver.oci.layer.media.types", flux))
	u.want(spec, "f", digest, "extra")
	newUser(t, startHub(t, Options{Limits: Limits{LayerTypes: []string{flux, provenance.MediaType}}}), plain).want(spec, "f", digest, "extra")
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
	hub.Refresh([]string{at("").URL})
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
	s := scratch{testDisk(t), Limits{}.withDefaults()}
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
