package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
)

const (
	// movesName is that of the ApplicationSet, its repository and its apps' namespace.
	movesName = "moves"
	movers    = 4
	maxDirs   = 4
)

// moves is an ApplicationSet with an app for each directory, and Secrets that move between those.
// Each directory also has a ConfigMap that stays. No name is used twice, so each must keep its first UID.
type moves struct {
	repo *gitserver.Repo
	// dirs are those that exist, and home has the one of each Secret.
	dirs []string
	home [movers]string
	// typo is the directory that has a file with bad YAML, if any.
	typo                   string
	made, renames, commits int
}

func (m *moves) newDir() string {
	m.made++
	m.dirs = append(m.dirs, fmt.Sprint("dir", m.made))
	return m.dirs[len(m.dirs)-1]
}

func (m *moves) appName(dir string) string { return fmt.Sprintf("%s%d-%s", movesName, m.renames, dir) }

func moverName(i int) string { return fmt.Sprint("mover-", i) }

func (m *moves) files() harness.Files {
	files := harness.Files{}
	for _, dir := range m.dirs {
		files[dir+"/anchor.yaml"] = harness.ConfigMap("anchor-"+dir, fmt.Sprint(m.commits))
	}
	for i, dir := range m.home {
		files[dir+"/"+moverName(i)+".yaml"] = fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: value}}", moverName(i))
	}
	if m.typo != "" {
		files[m.typo+"/typo.yaml"] = badYAML
	}
	return files
}

func (c *campaign) createMoves() {
	m := &moves{repo: c.Git.Repo(c.t, movesName)}
	c.moves = m
	c.Kube.CreateNamespace(movesName)
	first, second := m.newDir(), m.newDir()
	m.home = [movers]string{first, first, second, second}
	c.commitMoves()
	c.applySet()
}

// applySet turns off the guard against mass deletion, as a rename replaces every app.
func (c *campaign) applySet() {
	c.Kube.Apply(fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: %[1]s, annotations: {%[2]s: allow}}
spec:
  generators: [{git: {repoURL: %[3]q, revision: main, directories: [{path: "*"}]}}]
  template:
    metadata: {name: %[4]q}
    spec:
      project: default
      source: {repoURL: %[3]q, targetRevision: main, path: "{{path}}"}
      destination: {name: in-cluster, namespace: %[1]s}
      syncPolicy: {automated: {prune: true, selfHeal: true}}`,
		movesName, api.AnnotationMassDeletion, c.gitHost.Via(c.moves.repo.URL), c.moves.appName("{{path}}")))
}

func (c *campaign) commitMoves() {
	c.moves.commits++
	c.push(c.moves.repo, gitserver.Change{Clear: true, Write: c.moves.files()})
}

// move commits the move of one Secret, to a directory that may be new or have a typo. The one that it leaves may go.
func (c *campaign) move() {
	m := c.moves
	mover, to, toNew, typo, tidy := c.random.IntN(movers), pick(c, m.dirs...), c.random.IntN(3) == 0, c.random.IntN(4) == 0, c.random.IntN(2) == 0
	if toNew && len(m.dirs) < maxDirs {
		to = m.newDir()
	}
	m.home[mover], m.typo = to, ""
	if typo {
		m.typo = to
	}
	if tidy {
		m.dirs = slices.DeleteFunc(m.dirs, func(dir string) bool { return !slices.Contains(m.home[:], dir) })
	}
	c.note("move", fmt.Sprintf("%s to %s, of %v; typo: %t", moverName(mover), to, m.dirs, typo))
	c.commitMoves()
}

func (c *campaign) rename() {
	c.moves.renames++
	c.note("rename", c.moves.appName("*"))
	c.applySet()
}

// whyMovesBehind is empty once the set has exactly its apps, at rest, and each Secret is tracked by the one that declares it.
func (c *campaign) whyMovesBehind() string {
	m, apps := c.moves, map[string]*api.Application{}
	for _, app := range c.Applications() {
		if strings.HasPrefix(app.Name, movesName) {
			apps[app.Name] = app
		}
	}
	for _, dir := range m.dirs {
		app := apps[m.appName(dir)]
		if app == nil {
			return "lacks the app " + m.appName(dir)
		}
		if !atRest(app) || app.Status.Sync.Revision != m.repo.Head() {
			return "has " + app.Name + ", which " + describe(app)
		}
		delete(apps, app.Name)
	}
	if len(apps) > 0 {
		return fmt.Sprint("still has the apps ", slices.Sorted(maps.Keys(apps)))
	}
	for i, dir := range m.home {
		secret := c.Kube.In(movesName).Find("Secret/" + moverName(i))
		if secret == nil || !strings.HasPrefix(secret.GetAnnotations()[api.AnnotationTrackingID], m.appName(dir)+":") {
			return fmt.Sprintf("has no %s that %s tracks", moverName(i), m.appName(dir))
		}
	}
	return ""
}
