// Command demo runs Headway on the sandbox with a handful of apps, until it is interrupted.
package main

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"headway/test/e2e/harness"
	"headway/test/sandbox/demo"
	"headway/test/sandbox/scope"
)

const welcome = `
Headway is running. Open this link to sign in:

    %s

Dashboard   %s (admin, %s)
Git directory  %s
Kubeconfig  %s
Log         %s

Things to try:
  storefront   Change newTag in its kustomization.yaml, commit, and press Sync.
  checkout     Its sync waits for an image that does not exist. Commit another tag.
  orders-db    The API server rejects a change to its StatefulSet. Revert it, or recreate.
  reports      A finalizer blocks its deletion. Force it.
  gateway      A set made it. Delete it and watch it come back.
  search       A bad release was rolled back automatically. Its history says why.

What merging a branch would do:
    %s
The git directory's README.md has more.

Notifications are printed here. Press Enter to switch a fault on or off, and Ctrl-C to stop.
`

func main() { scope.Main("demo", run) }

func run(t scope.T) {
	t.Logf("Building Headway.")
	harness.Binary(t)
	t.Logf("Starting Kubernetes, Headway and the apps.")
	world := demo.Start(t)

	// A commit in a worktree moves the served branch itself, so it needs no push.
	directory := filepath.Join(t.TempDir(), "deploy")
	world.Repo.Git("worktree", "add", directory, "main")
	fmt.Printf(welcome, signInLink(t, world), world.URL, world.Password(), directory, world.Cluster.Kubeconfig, world.LogFile(), world.URL+world.PlanPath())
	attend(t, world)
}

// signInLink returns an address that sets Headway's session cookie. Headway has no such route, but
// cookies ignore ports, so another server on the same host can.
func signInLink(t scope.T, world *demo.World) string {
	secret := "/" + rand.Text()
	cookie := &http.Cookie{Name: "argocd.token", Value: world.Admin().Token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+secret, func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, cookie)
		http.Redirect(w, r, world.URL+"/apps", http.StatusFound)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + secret
}

// attend prints notifications, sends a webhook for each commit, and switches the fault at each Enter.
func attend(t scope.T, world *demo.World) {
	enter := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			enter <- struct{}{}
		}
	}()
	head, fault, printed := world.Repo.Head(), false, 0
	for tick := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-t.Context().Done():
			return
		case <-world.Process().Done():
			return
		case <-tick:
			for _, message := range world.Inbox.With()[printed:] {
				var body struct{ Text string }
				_, text, _ := strings.Cut(message, "\n")
				scope.Check(t, json.Unmarshal([]byte(text), &body))
				fmt.Printf("\nNotification: %s\n", strings.ReplaceAll(body.Text, "```\n", ""))
				printed++
			}
			if now := world.Repo.Head(); now != head {
				head = now
				world.Webhook(world.Repo.URL)
			}
		case <-enter:
			fault = !fault
			world.SetFault(fault)
			if fault {
				t.Logf("Fault on: the partner apps' git host hangs, and image-cache's cluster is cut off. See %s/system.", world.URL)
			} else {
				t.Logf("Fault off.")
			}
		}
	}
}
