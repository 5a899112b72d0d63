package render

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// mostProbes bounds the cost of a guess for an app that reads many files outside its directory.
const mostProbes = 16

// appSession is what the session of a live app has beyond others. The session's lock guards it.
type appSession struct {
	id string
	// probes are of the last render of the spec.
	probes []probe
	// saved has the key of what is on disk, by the position of each source that has been looked for there.
	saved map[int]string
}

// probe is a file or directory that a render has rested on, and its hash.
type probe struct {
	spec     *source.Spec
	path, id string
}

// OpenApp is Open for a live app, whose results outlast a restart. moved, which must not block,
// is called as soon as notify is due. In a large repository, that comes first for the apps that a commit changes.
func (r *Renderer) OpenApp(id string, moved, notify func()) *Session {
	s := &Session{renderer: r, turn: make(chan struct{}, 1), app: &appSession{id: id, saved: map[int]string{}}}
	s.notify = func() {
		moved()
		notify()
	}
	s.watcher = r.hub.WatchWith(source.Triage{Moved: moved, Touched: s.touched}, notify)
	return s
}

// remember takes the parts that the app's spec renders to.
func (c *call) remember(ctx context.Context, parts []*part) {
	var probes []probe
	for i, p := range parts {
		spec := new(source.SpecOf(c.Sources[i]))
		if p == nil { // The source only lends its files.
			for _, name := range lentPaths(c.Sources, i) {
				probes = append(probes, probe{spec: spec, path: name})
			}
		} else {
			c.save(i, p)
			for _, name := range p.roots() {
				probes = append(probes, probe{spec: spec, path: name})
			}
		}
		for j := range probes {
			if probes[j].spec == spec {
				node, _ := c.trees[i].Stat(ctx, probes[j].path) // A wrong guess costs only time.
				probes[j].id = node.ID
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.app.probes = probes
}

// lentPaths are the values files that other sources take from this one.
func lentPaths(sources []api.Source, position int) (paths []string) {
	for _, s := range sources {
		for _, file := range cmp.Or(s.Helm, &api.Helm{}).ValueFiles {
			if name, lent := strings.CutPrefix(file, "$"+sources[position].Ref+"/"); lent {
				paths = append(paths, name)
			}
		}
	}
	return paths
}

// roots are the source's directory, and some of the files that the render has read outside it.
func (p *part) roots() []string {
	dir := path.Join(".", p.job.Source.Path)
	roots := []string{dir}
	for _, in := range p.inputs {
		if q := in.query; q.Op == worker.Read && q.Tree == 0 && dir != "." && !strings.HasPrefix(q.Path, dir+"/") && !slices.Contains(roots, q.Path) {
			roots = append(roots, q.Path)
		}
	}
	return roots[:min(len(roots), mostProbes)]
}

func (s *Session) touched(ctx context.Context) bool {
	s.mu.Lock()
	probes := s.app.probes
	s.mu.Unlock()
	if probes == nil {
		return true
	}
	pass := s.watcher.Begin(source.Access{OnlyWatched: true})
	defer pass.End(false)
	return slices.ContainsFunc(probes, func(p probe) bool {
		tree, err := pass.Open(ctx, *p.spec)
		if err != nil {
			return true
		}
		node, err := tree.Stat(ctx, p.path)
		return err != nil || node.ID != p.id
	})
}
