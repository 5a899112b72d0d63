package diagnose_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// fixture is a namespace of the sandbox, and Headway's view of it.
type fixture struct {
	*sandboxtest.Kube
	t    *testing.T
	view *kube.View
}

func newFixture(t *testing.T) *fixture { return sceneIn(t, sandboxtest.Shared(t)) }

func sceneIn(t *testing.T, sandbox *sandbox.Cluster) *fixture {
	t.Helper()
	defaults := settings.Parse(settings.Input{})
	c, err := kube.New(kube.Config{
		Name: "test", Server: sandbox.Config.Host, REST: sandbox.Config, Log: slog.New(slog.DiscardHandler),
		Settings: func() *settings.Snapshot { return defaults },
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return &fixture{Kube: sandboxtest.Connect(t, sandbox.Config).NewNamespace(), t: t, view: c.Open("test", func() {})}
}

// ref returns the identity of an object that exists, such as "Deployment/web".
func (s *fixture) ref(name string) model.Ref { return manifest.RefOf(s.Get(name)) }

// expected is what a diagnosis must come to. In says, "…" stands for any text.
type expected struct {
	code, says string
	blocker    bool
	// evidence is a part of the title or text of some piece of it.
	evidence string
	action   model.RemedyAction
}

func (want expected) fits(c *model.Cause) bool {
	rest := c.String()
	for part := range strings.SplitSeq(want.says, "…") {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			return false
		}
	}
	proves := func(e model.Evidence) bool { return strings.Contains(e.Title+": "+e.Text, want.evidence) }
	offers := func(r model.Remedy) bool { return r.Action == want.action }
	return c.Code == want.code && c.Blocker == want.blocker &&
		(want.evidence == "" || slices.ContainsFunc(c.Evidence, proves)) && (want.action == "" || slices.ContainsFunc(c.Remedies, offers))
}

func (s *fixture) await(want expected, ask func(context.Context) *model.Cause) (got *model.Cause) {
	s.t.Helper()
	fits := func() bool {
		time.Sleep(100 * time.Millisecond) // Each try is several requests.
		got = ask(s.t.Context())
		return want.fits(got)
	}
	if !sandboxtest.Poll(s.t.Context(), time.Minute, fits) {
		s.t.Fatalf("got %s\n%#v\nwant %+v", got, *got, want)
	}
	if got.Blocker && len(got.Remedies) == 0 {
		s.t.Errorf("%s has no remedy", got)
	}
	return got
}

func (s *fixture) awaitHealth(name string, want expected) *model.Cause {
	s.t.Helper()
	ref := s.ref(name)
	return s.await(want, func(ctx context.Context) *model.Cause { return diagnose.Health(ctx, s.view, nil, ref) })
}

func (s *fixture) awaitDeletion(name string, want expected) {
	s.t.Helper()
	ref := s.ref(name)
	s.await(want, func(ctx context.Context) *model.Cause { return diagnose.Deletion(ctx, s.view, ref) })
}

// workload returns a manifest named web. Container and pod are the insides of YAML flow mappings.
func workload(kind, container, pod string) string {
	version, spec := "apps/v1", "selector: {matchLabels: {app: web}}"
	if kind == "Job" {
		version, spec, pod = "batch/v1", "backoffLimit: 0", "restartPolicy: Never, "+pod
	}
	return fmt.Sprintf(`apiVersion: %s
kind: %s
metadata: {name: web}
spec:
  %s
  template:
    metadata: {labels: {app: web}, annotations: {sandbox/log: last words}}
    spec: {containers: [{name: main, %s}], %s}
---
`, version, kind, spec, container, pod)
}

func object(version, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n---\n", version, kind, metadata, rest)
}

func claim(spec string) string {
	return object("v1", "PersistentVolumeClaim", "name: data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, "+spec+"}")
}

const mountsClaim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"

func widgetDefinition(group string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: widgets."+group, `spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
}
