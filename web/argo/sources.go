package argo

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type sources struct{ *service.Service }

func (a sources) methods() []rpc.Method {
	const revision = AppPath + "/revisions/{revision}"
	get := service.GetApp.Rule
	return []rpc.Method{
		method("GetManifests", rpc.Get(AppPath+"/manifests"), get, rpc.Unary(a.manifests), "Render an app's manifests."),
		method("GetManifestsWithFiles", rpc.Post(AppsPath+"/manifestsWithFiles", "*"), signedIn, rpc.Uploading(a.manifestsWithFiles),
			"Render an app from a tar of files. The body is a query and then chunks, one JSON value after another."),
		method("RevisionMetadata", rpc.Get(revision+"/metadata"), get,
			describing(a, func(d model.RevisionDetails) model.CommitDetails { return d.Commit }), "Read a commit's author, date, message and tags."),
		method("RevisionChartDetails", rpc.Get(revision+"/chartdetails"), get,
			describing(a, func(d model.RevisionDetails) model.ChartDetails { return d.Chart }), "Read a chart's description and maintainers."),
		method("GetOCIMetadata", rpc.Get(revision+"/ocimetadata"), get,
			describing(a, func(d model.RevisionDetails) model.ArtifactDetails { return d.Artifact }), "Read the annotations of an OCI artifact."),
	}
}

type manifestsQuery struct {
	Name      string        `json:"name" pb:"1"`
	Revision  string        `json:"revision,omitempty" pb:"2"`
	Namespace string        `json:"appNamespace,omitempty" pb:"3"`
	Project   string        `json:"project,omitempty" pb:"4"`
	Positions []rpc.Integer `json:"sourcePositions,omitempty" pb:"5"`
	Revisions []string      `json:"revisions,omitempty" pb:"6"`
	NoCache   bool          `json:"noCache,omitempty" pb:"7"`
}

func (q manifestsQuery) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

// Manifests are an app's objects as rendered, with Secret values masked.
type Manifests struct {
	// Manifests are JSON text.
	Manifests  []string       `json:"manifests" pb:"1"`
	Namespace  string         `json:"namespace,omitempty" pb:"2"`
	Server     string         `json:"server,omitempty" pb:"3"`
	Revision   string         `json:"revision,omitempty" pb:"4"`
	SourceType api.SourceType `json:"sourceType,omitempty" pb:"6"`
}

func manifestsOf(app *model.App, objects []json.RawMessage) Manifests {
	reply := Manifests{Manifests: []string{}, SourceType: app.Object.Status.SourceType, Namespace: app.Object.Spec.Destination.Namespace, Server: app.Server}
	for _, object := range objects {
		reply.Manifests = append(reply.Manifests, string(object))
	}
	return reply
}

func (a sources) manifests(ctx context.Context, q manifestsQuery) (Manifests, error) {
	app := service.AppOf(ctx)
	wanted, err := placeRevisions(&app.Object.Spec, q.Revision, q.Revisions, q.Positions)
	if err == nil && q.NoCache {
		_, err = a.Apps.Refresh(ctx, app.ID, true)
	}
	if err != nil {
		return Manifests{}, err
	}
	objects, revisions, err := a.Resources.Manifests(ctx, app.ID, wanted)
	reply := manifestsOf(app, objects)
	if len(revisions) > 0 {
		reply.Revision = revisions[0].ID
	}
	return reply, err
}

// uploadPart has a Query if it is the first, and else a Chunk.
type uploadPart struct {
	Query *uploadQuery `json:"query,omitempty" pb:"1"`
	Chunk *uploadChunk `json:"chunk,omitempty" pb:"2"`
}

type uploadQuery struct {
	Name string `json:"name" pb:"1"`
	// Checksum is the SHA-256 of all the chunks, in hex.
	Checksum  string `json:"checksum" pb:"2"`
	Namespace string `json:"appNamespace,omitempty" pb:"3"`
	Project   string `json:"project,omitempty" pb:"4"`
}

type uploadChunk struct {
	Chunk []byte `json:"chunk" pb:"1"`
}

// upload reads the chunks as one file, and fails at the end unless they have their checksum.
type upload struct {
	next     func() (uploadPart, error)
	checksum string
	sum      hash.Hash
	rest     []byte
}

func (u *upload) Read(into []byte) (int, error) {
	for len(u.rest) == 0 {
		part, err := u.next()
		switch {
		case errors.Is(err, io.EOF) && !strings.EqualFold(u.checksum, hex.EncodeToString(u.sum.Sum(nil))):
			return 0, errors.New("they do not have the checksum that was given")
		case err != nil:
			return 0, err
		case part.Chunk == nil:
			return 0, errors.New("a part after the first is no chunk")
		}
		u.rest = part.Chunk.Chunk
		u.sum.Write(u.rest)
	}
	n := copy(into, u.rest)
	u.rest = u.rest[n:]
	return n, nil
}

func (a sources) manifestsWithFiles(ctx context.Context, first uploadPart, next func() (uploadPart, error)) (Manifests, error) {
	q := first.Query
	if q == nil {
		return Manifests{}, errMissing("query")
	}
	ctx, err := a.Admit(ctx, service.GetApp.Rule, appRef(q.Name, q.Namespace, q.Project), "")
	if err != nil {
		return Manifests{}, err
	}
	app := service.AppOf(ctx)
	objects, err := a.Resources.ManifestsOf(ctx, app.ID, &upload{next: next, checksum: q.Checksum, sum: sha256.New()})
	return manifestsOf(app, objects), err
}

type revisionQuery struct {
	Name      string `json:"name" pb:"1"`
	Revision  string `json:"revision" pb:"2"`
	Namespace string `json:"appNamespace,omitempty" pb:"3"`
	Project   string `json:"project,omitempty" pb:"4"`
	// SourceIndex counts from 0, in the spec, or with VersionID in that entry of the history.
	SourceIndex int32  `json:"sourceIndex,omitempty" pb:"5"`
	VersionID   *int32 `json:"versionId,omitempty" pb:"6"`
}

func (q revisionQuery) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

func describing[R any](a sources, part func(model.RevisionDetails) R) rpc.Handler {
	return rpc.Unary(func(ctx context.Context, q revisionQuery) (R, error) {
		var entry *int64
		if q.VersionID != nil {
			entry = new(int64(*q.VersionID))
		}
		details, err := a.Catalog.RevisionDetails(ctx, service.AppOf(ctx).ID, q.Revision, int(q.SourceIndex), entry)
		return part(details), err
	})
}
