package sourcetest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// The media types of content.
const (
	ChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	TarLayer   = "application/vnd.oci.image.layer.v1.tar+gzip"
	// ChartConfig is the media type of the config that Helm pushes.
	ChartConfig = "application/vnd.cncf.helm.config.v1+json"

	manifestType = "application/vnd.oci.image.manifest.v1+json"
)

// Registry serves the pull half of the OCI distribution API over plain HTTP, with token sign-in.
type Registry struct {
	// Host has the port.
	Host string

	mu       sync.Mutex
	password string
	content  map[string][]byte
	tags     map[string][]string
}

// StartRegistry runs a Registry until the test ends. If password is set, it is demanded of the user "ci".
func StartRegistry(t testing.TB, password string) *Registry {
	r := &Registry{password: password, content: map[string][]byte{}, tags: map[string][]string{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.Host = strings.TrimPrefix(server.URL, "http://")
	return r
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Layer is one layer of an artifact.
type Layer struct {
	MediaType string
	Data      []byte
}

// Push tags an artifact whose layers are all of one type, and returns its digest.
func (r *Registry) Push(name, tag, mediaType string, layers ...[]byte) string {
	var typed []Layer
	for _, data := range layers {
		typed = append(typed, Layer{mediaType, data})
	}
	return r.PushLayers(name, tag, "application/vnd.oci.empty.v1+json", typed...)
}

// PushLayers tags an artifact whose config has a given media type, and returns its digest.
func (r *Registry) PushLayers(name, tag, configType string, layers ...Layer) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	describe := func(layer Layer) string {
		r.content["/v2/"+name+"/blobs/"+digestOf(layer.Data)] = layer.Data
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, layer.MediaType, digestOf(layer.Data), len(layer.Data))
	}
	var described []string
	for _, layer := range layers {
		described = append(described, describe(layer))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`,
		manifestType, describe(Layer{configType, []byte("{}")}), strings.Join(described, ","))
	r.content["/v2/"+name+"/manifests/"+tag], r.content["/v2/"+name+"/manifests/"+digestOf(manifest)] = manifest, manifest
	r.tags[name] = append(r.tags[name], tag)
	r.content["/v2/"+name+"/tags/list"], _ = json.Marshal(map[string][]string{"tags": r.tags[name]})
	return digestOf(manifest)
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	data, found := r.content[req.URL.Path]
	r.mu.Unlock()
	user, password, _ := req.BasicAuth()
	switch {
	case req.URL.Path == "/token" && user == "ci" && password == r.password:
		fmt.Fprint(w, `{"token":"granted"}`)
	case req.URL.Path == "/token" || r.password != "" && req.Header.Get("Authorization") != "Bearer granted":
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case req.URL.Path == "/v2/":
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", manifestType)
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		w.Header().Set("Docker-Content-Digest", digestOf(data))
		_, _ = w.Write(data)
	}
}
