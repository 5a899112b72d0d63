package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

const brokenManifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo\n"

func inNamespaceOf(other *harness.App) harness.AppOption {
	return func(app *api.Application) { app.Spec.Destination.Namespace = other.Namespace }
}

// twoApps returns synced apps of the directories a and b of one repository. The first has the Secret db.
func twoApps(h *harness.Headway, options ...harness.AppOption) (a, b *harness.App) {
	a = h.SyncedApp(harness.Files{
		"a/db.yaml": passwordSecret("db"), "a/a.yaml": harness.ConfigMap("a", "1"), "b/b.yaml": harness.ConfigMap("b", "1"),
	}, harness.AutoSync, harness.Path("a"))
	b = h.Create(h.Application(a.Name+"-b", a.Repo.URL, append([]harness.AppOption{harness.AutoSync, harness.Path("b"), inNamespaceOf(a)}, options...)...))
	b.WaitSynced()
	return a, b
}

// awaitUncertainty waits until the app says that it waits for who, and fails if the Secret db goes first.
func awaitUncertainty(t *testing.T, app *harness.App, who string, words ...string) {
	t.Helper()
	app.WaitOperation("wait for "+who, func(state *api.OperationState) bool {
		return !app.Exists("Secret/db") || (state.Phase == api.Running && harness.HoldsAll(state.Message, append(words, who, "Secret", "confirm")...))
	})
	if !app.Exists("Secret/db") {
		t.Fatal("the Secret was deleted")
	}
}

// wantTakenOver waits until the Secret db is tracked by the app, and wants it to be the same object.
func wantTakenOver(t *testing.T, h *harness.Headway, app *harness.App, uid types.UID) {
	t.Helper()
	h.Eventually("app "+app.Name+" to have the Secret", func() bool {
		secret := app.Find("Secret/db")
		return secret != nil && strings.HasPrefix(secret.GetAnnotations()[api.AnnotationTrackingID], app.Name+":")
	})
	app.WaitSynced()
	if app.UID("Secret/db") != uid {
		t.Error("the Secret was deleted and made again")
	}
}

func TestAPruneWaitsForAnAppThatCannotRender(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	move := gitserver.Change{Remove: []string{"a/db.yaml"}, Write: harness.Files{
		"b/db.yaml": passwordSecret("db"), "b/typo.yaml": brokenManifest, "a/a.yaml": harness.ConfigMap("a", "2"),
	}}
	t.Run("until it renders", func(t *testing.T) {
		t.Parallel()
		h := h.For(t)
		a, b := twoApps(h)
		uid := a.UID("Secret/db")
		a.Push(move)
		awaitUncertainty(t, a, "app "+b.Name, "typo.yaml")
		if a.Value("a") != "2" {
			t.Error("the prune holds up the rest of the commit")
		}
		a.Commit(harness.Files{"a/a.yaml": harness.ConfigMap("a", "3")})
		h.Eventually("the next commit to be deployed too", func() bool { return a.Value("a") == "3" })
		a.Remove("b/typo.yaml")
		wantTakenOver(t, h, b, uid)
		a.WaitSynced()
	})
	t.Run("or a person confirms", func(t *testing.T) {
		t.Parallel()
		a, b := twoApps(h.For(t))
		a.Update(harness.Annotate(api.AnnotationTimeout, "20s"))
		a.Push(move)
		awaitUncertainty(t, a, "app "+b.Name)
		if message := a.Application().Status.OperationState.Message; strings.Contains(message, "The operation fails") {
			t.Errorf("the wait has a deadline: %s", message)
		}
		a.Call(http.MethodPost, "/confirm-deletion", "{}", nil)
		a.WaitGone("Secret/db")
		a.WaitSynced()
	})
	t.Run("and so does a deletion", func(t *testing.T) {
		t.Parallel()
		h := h.For(t)
		a, b := twoApps(h)
		uid := a.UID("Secret/db")
		a.Update(harness.Cascade)
		a.Push(gitserver.Change{Remove: []string{"a"}, Write: harness.Files{"b/db.yaml": passwordSecret("db"), "b/typo.yaml": brokenManifest}})
		a.DeleteApp()
		a.WaitFor("wait for the other app", func(app *api.Application) bool {
			return harness.HoldsAll(app.Status.OperationState.Message, b.Name, "confirm")
		})
		a.Repo.Apply(removal("b/typo.yaml"))
		h.Webhook(a.Repo.URL)
		wantTakenOver(t, h, b, uid)
		a.WaitAppGone()
		wantLive(t, a, false, "ConfigMap/a")
	})
}

func TestAnObjectThatMovesOnDuringTheWaitIsKept(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	a, b := twoApps(h)
	a.Commit(harness.Files{"c/c.yaml": harness.ConfigMap("c", "1")})
	c := h.Create(h.Application(a.Name+"-c", a.Repo.URL, harness.AutoSync, harness.Path("c"), inNamespaceOf(a)))
	c.WaitSynced()
	uid := a.UID("Secret/db")
	a.Push(gitserver.Change{Remove: []string{"a/db.yaml"}, Write: harness.Files{"b/db.yaml": passwordSecret("db"), "b/typo.yaml": brokenManifest}})
	awaitUncertainty(t, a, "app "+b.Name)

	// The second app lets go of it at once, while the third, which was known not to want it, is slow to read that commit.
	base := h.Git.Repo(t, a.Name+"-base")
	base.Commit(harness.Files{"kustomization.yaml": "resources: [base.yaml]", "base.yaml": harness.ConfigMap("base", "1")})
	host := faultproxy.Start(t, h.Git.URL, nil)
	slow := host.Hang(faultproxy.All)
	a.Push(gitserver.Change{Remove: []string{"b/db.yaml", "b/typo.yaml"}, Write: harness.Files{
		"c/db.yaml": passwordSecret("db"), "c/kustomization.yaml": "resources: [c.yaml, db.yaml, '" + host.Via(base.URL) + "//?ref=main']",
	}})
	awaitUncertainty(t, a, "app "+c.Name)
	slow.End()
	wantTakenOver(t, h, c, uid)
}

func TestAnObjectThatMovesOnToAnAppBehindAMirrorIsKept(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	a, b := twoApps(h)
	a.Commit(harness.Files{"c/c.yaml": harness.ConfigMap("c", "1")})
	// No webhook reaches it under this name.
	mirror := strings.Replace(faultproxy.Start(t, h.Git.URL, nil).Via(a.Repo.URL), "127.0.0.1", "localhost", 1)
	c := h.Create(h.Application(a.Name+"-c", mirror, harness.AutoSync, harness.Path("c"), inNamespaceOf(a)))
	c.WaitSynced()
	uid := a.UID("Secret/db")
	first := a.Push(gitserver.Change{Remove: []string{"a/db.yaml"}, Write: harness.Files{"b/db.yaml": passwordSecret("db"), "b/typo.yaml": brokenManifest}})
	awaitUncertainty(t, a, "app "+b.Name)
	c.WaitFor("the first move", func(app *api.Application) bool { return app.Status.Sync.Revision == first })

	a.Push(gitserver.Change{Remove: []string{"b/db.yaml", "b/typo.yaml"}, Write: harness.Files{"c/db.yaml": passwordSecret("db")}})
	a.WaitSynced()
	if !a.Exists("Secret/db") {
		t.Fatal("the Secret was pruned")
	}
	wantTakenOver(t, h, c, uid)
}

func TestAnObjectThatARevertBringsBackDuringTheWaitIsKept(t *testing.T) {
	t.Parallel()
	a, b := twoApps(harness.Shared(t))
	a.Update(func(app *api.Application) { app.Spec.SyncPolicy = nil })
	uid := a.UID("Secret/db")
	a.Push(gitserver.Change{Remove: []string{"a/db.yaml"}, Write: harness.Files{"b/db.yaml": passwordSecret("db"), "b/typo.yaml": brokenManifest}})
	a.WaitStatus(api.OutOfSync)
	end := a.StartSync(harness.Prune)
	awaitUncertainty(t, a, "app "+b.Name)
	a.Push(gitserver.Change{Remove: []string{"b/db.yaml", "b/typo.yaml"}, Write: harness.Files{"a/db.yaml": passwordSecret("db")}})
	if op := end(); !a.Exists("Secret/db") || a.UID("Secret/db") != uid {
		t.Fatalf("the Secret was pruned, though git declares it again: %s", op.Timeline())
	}
	a.WaitSynced()
}

func TestAMoveDoesNotDependOnHowAURLIsSpelt(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	for name, spell := range map[string]func(*testing.T) harness.AppOption{
		"of the repository": func(t *testing.T) harness.AppOption {
			mirror := faultproxy.Start(t, h.Git.URL, nil)
			return func(app *api.Application) {
				// No webhook reaches it under this name.
				app.Spec.Source.RepoURL = strings.Replace(mirror.Via(app.Spec.Source.RepoURL), "127.0.0.1", "localhost", 1)
			}
		},
		"of the cluster": func(t *testing.T) harness.AppOption {
			_, _, remote := remoteCluster(t, h.For(t))
			return remote
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := h.For(t)
			a, b := twoApps(h, spell(t))
			// So that nothing but its declaration saves the Secret.
			b.Update(func(app *api.Application) { app.Spec.SyncPolicy = nil })
			uid := a.UID("Secret/db")
			op := a.WaitSyncOf(a.Push(gitserver.Change{Remove: []string{"a/db.yaml"}, Write: harness.Files{"b/db.yaml": passwordSecret("db")}}))
			if !strings.Contains(op.Timeline(), "App "+b.Name+" declares it") {
				t.Fatalf("the Secret was not kept: %s", op.Timeline())
			}
			b.MustSync()
			wantTakenOver(t, h, b, uid)
		})
	}
}

func TestAnObjectMovesInPlaceToAnAppThatASetMakes(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := appDirectories("1", "a")
	files["apps/a/db.yaml"] = passwordSecret("db")
	set := h.NewSet(files, directorySet)
	set.App("a").WaitSynced()
	uid := set.UID("Secret/db")

	set.Push(gitserver.Change{Remove: []string{"apps/a/db.yaml"}, Write: harness.Files{"apps/b/db.yaml": passwordSecret("db")}})
	wantTakenOver(t, h, set.App("b"), uid)

	set.Push(gitserver.Change{Remove: []string{"apps/b"}, Write: harness.Files{"apps/c/db.yaml": passwordSecret("db")}})
	wantTakenOver(t, h, set.App("c"), uid)
	set.WaitApps("a", "c")

	config := set.UID("ConfigMap/a")
	set.ApplySpec(strings.Replace(directorySet, "__APP__-{{path.basename}}", "__APP__-new-{{path.basename}}", 1))
	wantTakenOver(t, h, set.App("new-c"), uid)
	set.WaitApps("new-a", "new-c")
	set.App("new-a").WaitSynced()
	if set.UID("ConfigMap/a") != config || set.UID("Secret/db") != uid {
		t.Error("renaming the apps deleted their objects")
	}
}

func TestAnObjectMovesInPlaceToAnAppThatAParentMakes(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	parent := h.SyncedApp(harness.Files{"parent/own.yaml": harness.ConfigMap("own", "1"), "parent/db.yaml": passwordSecret("db")}, harness.AutoSync, harness.Path("parent"))
	uid := parent.UID("Secret/db")
	child := func(name string) harness.Files {
		manifest, err := yaml.Marshal(h.Application(parent.Name+"-"+name, parent.Repo.URL, harness.AutoSync, harness.Cascade, harness.Path(name), inNamespaceOf(parent)))
		scope.Check(t, err)
		return harness.Files{"parent/" + name + ".yaml": string(manifest), name + "/db.yaml": passwordSecret("db"), name + "/own.yaml": harness.ConfigMap(name, "1")}
	}
	named := func(name string) *harness.App { return h.App(parent.Name+"-"+name, parent.Namespace) }
	t.Cleanup(func() {
		for _, name := range []string{"a", "b", "c"} {
			h.Kube.Delete("Application/" + parent.Name + "-" + name)
		}
	})

	// From the parent itself, then from a child, and then from a child that the parent prunes.
	parent.Push(gitserver.Change{Remove: []string{"parent/db.yaml"}, Write: child("a")})
	wantTakenOver(t, h, named("a"), uid)
	parent.Push(gitserver.Change{Remove: []string{"a/db.yaml"}, Write: child("b")})
	wantTakenOver(t, h, named("b"), uid)
	parent.Push(gitserver.Change{Remove: []string{"b", "parent/b.yaml"}, Write: child("c")})
	wantTakenOver(t, h, named("c"), uid)
	named("b").WaitAppGone()
	parent.WaitSynced()
	if parent.UID("Secret/db") != uid || parent.Exists("ConfigMap/b") {
		t.Error("want only the pruned child's own ConfigMap to be gone")
	}
}

func TestANamespaceStaysWhileItsUsersDestinationIsInvalid(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	owner := h.SyncedApp(harness.Files{
		"a.yaml": harness.ConfigMap("a", "1"), "namespace.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: __APP__-shared}",
	}, harness.AutoSync)
	shared := owner.Name + "-shared"
	user := h.SyncedApp(oneFile(passwordSecret("db")), harness.AutoSync, func(app *api.Application) { app.Spec.Destination.Namespace = shared })
	user.Update(onCluster("no-such-cluster"))
	user.WaitCondition(api.InvalidSpecError)
	h.Restart()

	owner.Remove("namespace.yaml")
	owner.WaitOperation("wait, or prune", func(state *api.OperationState) bool {
		return harness.HoldsAll(state.Message, "app "+user.Name, "Namespace", "confirm") || strings.Contains(state.Message, "pruned")
	})
	wantLive(t, owner, true, "Namespace/"+shared)

	user.Update(onCluster(api.LocalName))
	op := owner.WaitSyncOf(owner.Repo.Head())
	if wantLive(t, owner, true, "Namespace/"+shared); !strings.Contains(op.Timeline(), "App "+user.Name+" uses it") {
		t.Errorf("the sync does not say why the Namespace stays: %s", op.Timeline())
	}
}

func TestARetryThatMeetsAnEmptyCommitPrunesNothing(t *testing.T) {
	t.Parallel()
	for _, automated := range []bool{true, false} {
		t.Run(fmt.Sprint("automated ", automated), func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(harness.Files{"db.yaml": passwordSecret("db"), "README.md": "shop"}, withRetry(-1, "1s"), func(app *api.Application) {
				app.Spec.SyncPolicy.Retry.Refresh = true
				if automated {
					harness.AutoSync(app)
				}
			})
			app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "hook.yaml": harness.Job("migrate", "db:fail", harness.Hook(api.PreSync))})
			if !automated {
				app.StartSync(harness.Prune, func(op *api.Operation) { op.Retry = *app.Application().Spec.SyncPolicy.Retry })
			}
			app.WaitOperation("retry", func(state *api.OperationState) bool { return state.RetryCount > 0 })

			// With no webhook, it is the retry that finds the commit.
			app.Repo.Apply(removal("a.yaml", "hook.yaml", "db.yaml"))
			app.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase.Ended() })
			if !app.Exists("Secret/db") {
				t.Fatal("everything was pruned")
			}
			app.WaitFor("say why", func(app *api.Application) bool {
				return strings.Contains(fmt.Sprint(app.Status.Conditions, app.Status.OperationState.Message), "prune every object")
			})
			app.MustSync(harness.Prune)
			app.WaitGone("Secret/db")
		})
	}
}
