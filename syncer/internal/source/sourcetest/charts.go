// Package sourcetest serves chart repositories, OCI registries and git over SSH on loopback, for tests.
package sourcetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/config/settings"
	"headway/test/sandbox/gitserver"
)

// Secret makes a Secret of the type "repository" or "repo-creds" from keys and values in turn.
func Secret(secretType string, pairs ...string) *corev1.Secret {
	secret := &corev1.Secret{Data: map[string][]byte{}, ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("repo-%.4x", sha256.Sum256([]byte(strings.Join(pairs, " ")))), Labels: map[string]string{settings.LabelSecretType: secretType},
	}}
	for pair := range slices.Chunk(pairs, 2) {
		secret.Data[pair[0]] = []byte(pair[1])
	}
	return secret
}

// ConfigMap makes a ConfigMap from keys and values in turn.
func ConfigMap(name string, pairs ...string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{Data: map[string]string{}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	for pair := range slices.Chunk(pairs, 2) {
		configMap.Data[pair[0]] = pair[1]
	}
	return configMap
}

// Archive packs files, and entries that have no content, as a gzipped tar.
func Archive(t testing.TB, files gitserver.Files, entries ...*tar.Header) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := w.Write([]byte(files[name]))
		check(t, err)
	}
	for _, entry := range entries {
		check(t, w.WriteHeader(entry))
	}
	check(t, w.Close())
	check(t, zipped.Close())
	return packed.Bytes()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Chart packs a chart whose one ConfigMap, named after it, shows its version and the value "color".
func Chart(t testing.TB, name, version string) []byte {
	t.Helper()
	return Archive(t, gitserver.Files{
		"Chart.yaml":  fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version),
		"values.yaml": "color: grey\n",
		"templates/cm.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\n  namespace: {{ .Release.Namespace }}\n" +
			"data:\n  value: {{ .Chart.Version }} {{ .Values.color }}\n",
	}.Under(name))
}

// Site is a web server for files, chart archives and their index.
type Site struct {
	URL string

	mu       sync.Mutex
	password string
	files    map[string][]byte
	moved    map[string]string
	releases map[string]string
	seen     []Request
}

// Request is what a server was asked.
type Request struct{ Path, Authorization string }

// StartSite runs a Site until the test ends. If password is set, it is demanded of the user "ci".
func StartSite(t testing.TB, password string) *Site {
	s := &Site{password: password, files: map[string][]byte{}, moved: map[string]string{}, releases: map[string]string{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.seen = append(s.seen, Request{r.URL.Path, r.Header.Get("Authorization")})
	data, found := s.files[r.URL.Path]
	to := s.moved[r.URL.Path]
	s.mu.Unlock()
	user, password, _ := r.BasicAuth()
	switch {
	case s.password != "" && (user != "ci" || password != s.password):
		w.WriteHeader(http.StatusUnauthorized)
	case to != "":
		http.Redirect(w, r, to, http.StatusFound)
	case !found:
		http.NotFound(w, r)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

// Put serves data at a path, and returns its URL.
func (s *Site) Put(path string, data []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = data
	return s.URL + path
}

// Redirect sends requests for a path elsewhere.
func (s *Site) Redirect(path, to string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved[path] = to
}

// Publish serves an archive, and lists it in the index.
func (s *Site) Publish(name, version string, archive []byte) {
	file := name + "-" + version + ".tgz"
	s.Put("/"+file, archive)
	s.List(name, version, file, fmt.Sprintf("%x", sha256.Sum256(archive)))
}

// List adds a release to the index.
func (s *Site) List(name, version, url, digest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases[name] += fmt.Sprintf("  - name: %s\n    digest: %q\n    urls:\n    - %s\n    version: %s\n", name, digest, url, version)
	index := "apiVersion: v1\nentries:\n"
	for _, chart := range slices.Sorted(maps.Keys(s.releases)) {
		index += "  " + chart + ":\n" + s.releases[chart]
	}
	s.files["/index.yaml"] = []byte(index)
}

// Seen returns the requests so far.
func (s *Site) Seen() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}
