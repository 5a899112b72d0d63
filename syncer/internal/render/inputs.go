package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// longestAnswer is how long a render process may be kept waiting for the network.
const longestAnswer = 100 * time.Millisecond

// input is a query, and as much of its answer as tells whether that has changed.
type input struct {
	query worker.Query
	seen  fingerprint
}

type fingerprint struct {
	kind source.Kind
	// value is the hash of a file or a list, a real path, a variable, or why a path is refused.
	value string
}

// failed matches no answer, so that a render that ended at an unreachable input runs again once that answers.
var failed = fingerprint{kind: source.Submodule}

// inputs answers the queries of one source's render.
type inputs struct {
	*call
	position int
	trees    []*source.Tree
}

func (c *call) inputsOf(position int) *inputs {
	return &inputs{call: c, position: position, trees: []*source.Tree{c.own[position]}}
}

// look answers a query, but leaves out the content of files, and calls no plugin. Its error ends the render.
func (in *inputs) look(ctx context.Context, q worker.Query) (fingerprint, worker.Answer, source.Node, error) {
	var answer worker.Answer
	var err error
	switch q.Op {
	case worker.Open:
		answer.Tree, err = in.open(ctx, *q.Spec)
	case worker.Sniff:
		answer.Kind, err = in.sniff(ctx, q.Path)
	case worker.Ref:
		answer = in.ref(q.Path)
	case worker.Variable:
		answer.Text = in.variable(q.Path)
	case worker.Capabilities:
		answer = worker.Answer{Text: in.KubeVersion, APIVersions: in.APIVersions}
	case worker.HasAPI:
		if slices.Contains(in.APIVersions, q.Path) {
			answer.Text = "served"
		}
	case worker.AllAPIs:
		answer.Text = in.renderer.capabilities.of(in.KubeVersion, in.APIVersions)
	case worker.FormerType:
		answer.Text = string(in.App.FormerType(in.Sources[in.position]))
	case worker.DataKey:
		seen, answer, err := in.dataKey(ctx, q.Path)
		return seen, answer, source.Node{}, err
	case worker.Plugins:
		seen, answer, err := in.plugins(ctx)
		return seen, answer, source.Node{}, err
	case worker.Match, worker.Generate:
		if q.Op == worker.Generate && in.Trusted {
			in.expose(Plugin)
		}
		seen, err := in.pluginInput(ctx, q)
		return seen, in.printed[seen], source.Node{}, err
	default:
		return in.lookAtPath(ctx, q)
	}
	return fingerprint{answer.Kind, strconv.Itoa(answer.Tree) + answer.Text + answer.Err}, answer, source.Node{}, err
}

func (in *inputs) lookAtPath(ctx context.Context, q worker.Query) (seen fingerprint, answer worker.Answer, node source.Node, err error) {
	node, err = in.trees[q.Tree].Stat(ctx, q.Path)
	if errors.Is(err, source.ErrOutside) || errors.Is(err, source.ErrLinkLoop) {
		return fingerprint{value: err.Error()}, worker.Answer{Err: err.Error()}, node, nil
	}
	seen.kind, answer.Kind = node.Kind, node.Kind
	switch {
	case err != nil:
	case q.Op == worker.Stat:
		// The path is almost always the one asked for, and need not be kept twice.
		if answer.Path = node.Path; node.Path != q.Path {
			seen.value = "/" + node.Path
		}
	case q.Op == worker.List && node.Kind == source.Directory:
		var listing *source.Listing
		if listing, err = node.List(); err == nil {
			seen.value, answer.Entries = listing.Digest, listing.Entries
		}
	case q.Op == worker.Read && node.Kind == source.File:
		seen.value = node.ID
	}
	return seen, answer, node, err
}

func (in *inputs) add(tree *source.Tree) int {
	for i, known := range in.trees {
		if known == tree {
			return i
		}
	}
	in.trees = append(in.trees, tree)
	return len(in.trees) - 1
}

func (in *inputs) open(ctx context.Context, spec source.Spec) (int, error) {
	if name, ok := strings.CutPrefix(strings.Replace(spec.URL, "alias:", "@", 1), "@"); ok && spec.Protocol == source.Chart {
		if spec.URL = in.repositoryNamed(name); spec.URL == "" {
			return 0, fmt.Errorf("the chart %s is in the repository @%s, and no repository Secret has that name", spec.Chart, name)
		}
	}
	tree, err := in.pass.Open(ctx, in.trees[0].Lend(spec))
	if err != nil {
		return 0, err
	}
	return in.add(tree), nil
}

// sniff takes a refusal for a no: the URL may be that of a directory in a repository which the project does permit.
func (in *inputs) sniff(ctx context.Context, url string) (source.Kind, error) {
	if in.Permit != nil {
		if refusal := in.Permit(url); refusal != nil && !project.IsUnlisted(refusal) {
			return source.Missing, nil
		}
	}
	tree, err := in.pass.Open(ctx, in.trees[0].Lend(source.Spec{Protocol: source.URL, URL: url}))
	if project.IsUnlisted(err) {
		return source.Missing, nil
	} else if err != nil {
		return source.Missing, err
	}
	data, err := tree.ReadFile(ctx, source.URLFile, in.renderer.options.ManifestBytes)
	if errors.Is(err, fs.ErrNotExist) || strings.HasPrefix(http.DetectContentType(data), "text/html") {
		return source.Missing, nil
	}
	return source.File, err
}

func (in *inputs) repositoryNamed(name string) string {
	for _, repo := range in.Settings.Repositories {
		if repo.Name == name && (repo.Project == "" || repo.Project == in.project()) {
			return repo.URL
		}
	}
	return ""
}

func (in *inputs) ref(name string) worker.Answer {
	for i, s := range in.Sources {
		if s.Ref == name {
			return worker.Answer{Tree: in.add(in.call.trees[i])}
		}
	}
	return worker.Answer{Err: fmt.Sprintf("no source of the app has ref: %s", name)}
}

func (in *inputs) variable(name string) string {
	s, revision := in.Sources[in.position], in.trees[0].Revision.ID
	return map[string]string{
		"NAME": in.appID(), "NAMESPACE": in.App.Spec.Destination.Namespace, "PROJECT_NAME": in.project(),
		"REVISION": revision, "REVISION_SHORT": revision[:min(len(revision), 7)], "REVISION_SHORT_8": revision[:min(len(revision), 8)],
		"SOURCE_REPO_URL": api.Redact(s.RepoURL), "SOURCE_PATH": s.Path, "SOURCE_TARGET_REVISION": s.TargetRevision,
	}[strings.TrimPrefix(name, "ARGOCD_APP_")]
}

// recorder answers a render process, and keeps what it asked.
type recorder struct {
	*inputs
	asked []input
	// err ends the render, whatever the library makes of it. pending is set instead if an input is still on its way.
	err     error
	pending *worker.Query
	// pluginFailed means that the same inputs may give another result later.
	pluginFailed bool
}

func isPluginCall(q worker.Query) bool { return q.Op == worker.Match || q.Op == worker.Generate }

// await waits for the pending input, which the next try then finds at hand.
func (r *recorder) await(ctx context.Context) error {
	seen, _, _, err := r.look(ctx, *r.pending)
	if err == nil && isPluginCall(*r.pending) {
		r.printed[seen], err = r.callPlugin(ctx, *r.pending)
	}
	return err
}

func (r *recorder) answer(ctx context.Context, q worker.Query) worker.Answer {
	if r.err != nil || r.pending != nil {
		return worker.Answer{Err: "the render was stopped"}
	}
	soon, cancel := context.WithTimeout(ctx, longestAnswer)
	defer cancel()
	seen, answer, node, err := r.look(soon, q)
	if err != nil && soon.Err() != nil {
		r.pending = &q
		return worker.Answer{Err: err.Error()}
	}
	if err == nil && isPluginCall(q) {
		if _, called := r.printed[seen]; !called {
			r.pending = &q
			return worker.Answer{Err: "the render was stopped"}
		}
		r.pluginFailed = r.pluginFailed || answer.Err != ""
	}
	switch most := r.renderer.hub.Limits().Files; {
	case err != nil:
		seen = failed
	case int64(len(r.asked)) >= most:
		// A few git trees that each list the next many times stand for billions of files.
		err = fmt.Errorf("the render reads more than the limit of %d files; narrow its path, or raise --max-files", most)
	case q.Op == worker.Read && node.Kind == source.File:
		answer.Data, err = node.Read(r.renderer.options.ManifestBytes)
	}
	r.asked = append(r.asked, input{q, seen})
	if r.err = err; err != nil {
		return worker.Answer{Err: err.Error()}
	}
	return answer
}
