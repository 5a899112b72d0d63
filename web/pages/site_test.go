package pages

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

// snapshots is the engine's memory, which is all that lists, trees and pushes read.
// Whatever needs a cluster is tested in e2e.
type snapshots struct {
	service.Engine

	mu      sync.Mutex
	apps    []*model.App
	tree    []*model.Node
	trees   []string
	access  *model.Access
	changed changes.Broadcast
}

func (s *snapshots) Namespace() string     { return "argocd" }
func (s *snapshots) System() *model.System { return &model.System{} }

func (s *snapshots) Tree(_ context.Context, id string) []*model.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trees = append(s.trees, id)
	return s.tree
}

// treesOf counts the drawings of an app's page.
func (s *snapshots) treesOf(id string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return count(s.trees, func(other string) bool { return other == id })
}

func (s *snapshots) RecentSystem() *model.System { return s.System() }
func (s *snapshots) Changes() *changes.Broadcast { return &s.changed }

func (s *snapshots) Apps() []*model.App {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.apps
}

func (s *snapshots) Access() *model.Access {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.access
}

func (s *snapshots) App(id string) (*model.App, bool) {
	apps := s.Apps()
	at, ok := slices.BinarySearchFunc(apps, id, func(app *model.App, id string) int { return strings.Compare(app.ID, id) })
	if !ok {
		return nil, false
	}
	return apps[at], true
}

func (s *snapshots) UpdateAccessSecret(context.Context, func(map[string][]byte) error) error {
	return nil
}
func (s *snapshots) UpdateRevoked(context.Context, func(map[string][]byte) error) error { return nil }
func (s *snapshots) CountSignIn(bool)                                                   {}

func (s *snapshots) Ready() error { return nil }

func (s *snapshots) DefinesLinks(string) bool { return false }

func (s *snapshots) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.changed.Notify()
}

func (s *snapshots) setApps(apps ...*model.App) { s.change(func() { s.apps = apps }) }

// grant gives visitors, who are anonymous, these policy lines. With none, they must sign in.
func (s *snapshots) grant(lines ...string) {
	var policy strings.Builder
	for _, line := range lines {
		policy.WriteString("p, role:visitor, " + line + ", allow\n")
	}
	s.change(func() {
		s.access = &model.Access{
			Config: map[string]string{"users.anonymous.enabled": fmt.Sprint(len(lines) > 0)},
			RBAC:   map[string]string{"policy.default": "role:visitor", "policy.csv": policy.String()},
			Secret: map[string][]byte{"server.secretkey": []byte("0123456789abcdef0123456789abcdef")},
		}
	})
}

// site is the dashboard's routes behind their rules.
type site struct {
	*snapshots
	http.Handler

	store *store.Store
}

func newSite(t testing.TB, apps ...*model.App) *site {
	history, err := store.Open(t.Context(), t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = history.Close() })
	engine, log := new(snapshots), slog.New(slog.DiscardHandler)
	engine.setApps(apps...)
	engine.grant("*, *, *")
	useCases := service.New(engine, history)
	authority, dashboard, router := auth.New(engine, history, log), New(Config{Service: useCases, BasePath: "/base", Log: log}), chi.NewRouter()
	for _, route := range dashboard.Routes() {
		router.MethodFunc(route.Method, route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			who, _ := authority.Identify(r.Context(), "", "")
			ctx, err := useCases.Admit(who.Context(r.Context()), route.Rule, service.AppRef{Name: chi.URLParam(r, "name")}, "")
			if r = r.WithContext(ctx); err != nil {
				dashboard.Refuse(w, r, err)
				return
			}
			route.Handler(w, r)
		})
	}
	return &site{snapshots: engine, Handler: router, store: history}
}

func (s *site) get(path string) (status int, html string) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

// shows checks a page for texts, and for the absence of those that begin with "!".
func (s *site) shows(t *testing.T, path string, texts ...string) {
	t.Helper()
	_, html := s.get(path)
	holds(t, path, html, texts...)
}

func holds(t *testing.T, what, html string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(html, text) == unwanted {
			t.Errorf("%s: holds %q is %v\n%s", what, text, unwanted, html)
		}
	}
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func healthyApp(name, project string) *model.App {
	revisions := []model.Revision{{ID: strings.Repeat("ab", 20), Message: "Release " + name}}
	return &model.App{
		ID: name, ClusterName: "in-cluster", Revisions: revisions, ComparedAt: noon,
		Operation: &model.Operation{ID: "op-" + name, App: name, Project: project, Phase: api.Succeeded, StartedAt: noon, FinishedAt: noon, Revisions: revisions},
		Object: &api.Application{
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "argocd", Labels: map[string]string{"team": project + "-people"}},
			Spec:       api.ApplicationSpec{Project: project, Source: &api.Source{RepoURL: "https://git.example/shop"}, Destination: api.Destination{Namespace: name}},
			Status:     api.ApplicationStatus{Sync: api.SyncStatus{Status: api.Synced}, Health: api.HealthStatus{Status: api.Healthy}},
		},
	}
}

func stuckApp(name, project string, cause model.Cause) *model.App {
	app := healthyApp(name, project)
	app.Object.Status.Health.Status = api.Degraded
	app.Trouble = &model.Wait{Reason: "Deployment web is not healthy", Since: noon, Cause: &cause}
	return app
}
