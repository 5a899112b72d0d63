// Package static holds the dashboard's styles, icons and scripts, embedded in the binary.
//
// files/htmx is htmx 4.0.1 and its websocket extension, unchanged from the npm package htmx.org.
package static

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"sync"
)

//go:embed files
var files embed.FS

// Sprite holds every icon. It goes into each page, as a browser draws hundreds of icons much faster from there than from a file.
//
//go:embed icons.svg
var Sprite string

// version changes when any file does, so that browsers may keep what they have fetched.
var version = sync.OnceValue(func() string {
	hash := sha256.New()
	// Reading an embedded tree cannot fail.
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := files.ReadFile(name)
		hash.Write(data)
		return nil
	})
	return hex.EncodeToString(hash.Sum(nil)[:4])
})

// Path returns where a file is served, below the base path.
func Path(name string) string { return "/static/" + name + "?v=" + version() }

// Serve answers with the named file.
func Serve(w http.ResponseWriter, r *http.Request, name string) {
	name = "files/" + name
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	if r.URL.Query().Get("v") == version() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, name)
}
