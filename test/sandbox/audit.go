package sandbox

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// auditPolicy logs the writes of everyone but the cluster's own parts. Only the body of a delete
// is kept, because it says whether that delete is a dry run.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ["system:apiserver", "` + systemUser + `"]}
- {level: None, resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}]}
- {level: Request, verbs: [delete, deletecollection]}
- {level: Metadata, verbs: [create, update, patch]}
`

// Write is a request to change something, as the API server's audit log recorded it.
type Write struct {
	Time        time.Time
	User        string
	Verb        string // create, update, patch (a server-side apply too), delete or deletecollection
	Group       string
	Resource    string // plural and in lower case, such as "jobs"
	Subresource string
	Namespace   string
	Name        string
	DryRun      bool
	Code        int // the HTTP status of the answer

	Propagation metav1.DeletionPropagation // of a delete
	UID         types.UID                  // the precondition of a delete
}

// Real reports whether the request was accepted and was no dry run.
func (w Write) Real() bool { return !w.DryRun && w.Code < http.StatusBadRequest }

// Created reports whether the request made an object, by a create or an apply.
func (w Write) Created() bool { return !w.DryRun && w.Code == http.StatusCreated }

func (w Write) String() string {
	s := fmt.Sprintf("%s %s %s %s %s/%s: %d", w.Time.Format("15:04:05.000"), w.User, w.Verb,
		strings.TrimSuffix(w.Resource+"/"+w.Subresource, "/"), w.Namespace, w.Name, w.Code)
	if w.DryRun {
		s += " (dry run)"
	}
	return s
}

// Writes is a part of the audit log, in the order that the requests were answered.
type Writes []Write

// Where returns the writes that match.
func (ws Writes) Where(match func(Write) bool) Writes {
	return slices.DeleteFunc(slices.Clone(ws), func(w Write) bool { return !match(w) })
}

// By returns the writes of one user.
func (ws Writes) By(user string) Writes {
	return ws.Where(func(w Write) bool { return w.User == user })
}

// In returns the writes in a namespace, and to that Namespace itself.
func (ws Writes) In(namespace string) Writes {
	return ws.Where(func(w Write) bool {
		return w.Namespace == namespace || w.Resource == "namespaces" && w.Name == namespace
	})
}

// To returns the writes to a resource, such as "jobs".
func (ws Writes) To(resource string) Writes {
	return ws.Where(func(w Write) bool { return w.Resource == resource })
}

// Real returns the writes that were accepted and were no dry runs.
func (ws Writes) Real() Writes { return ws.Where(Write.Real) }

// DryRuns returns the dry runs.
func (ws Writes) DryRuns() Writes { return ws.Where(func(w Write) bool { return w.DryRun }) }

// Creations returns the writes that made an object.
func (ws Writes) Creations() Writes { return ws.Where(Write.Created) }

// Deletes returns every request to delete, whatever its answer.
func (ws Writes) Deletes() Writes {
	return ws.Where(func(w Write) bool { return strings.HasPrefix(w.Verb, "delete") })
}

// Names returns the name in each write.
func (ws Writes) Names() []string {
	names := make([]string, len(ws))
	for i, w := range ws {
		names[i] = w.Name
	}
	return names
}

func (ws Writes) String() string {
	var b strings.Builder
	for _, w := range ws {
		b.WriteString(w.String() + "\n")
	}
	return b.String()
}

// Mark is a place in the audit log. Zero is its start.
type Mark int64

// Mark returns the present end of the audit log.
func (c *Cluster) Mark() Mark {
	info, err := os.Stat(c.path(auditLog))
	if err != nil {
		return 0 // nothing has been logged yet
	}
	return Mark(info.Size())
}

// Writes returns the writes since a mark, but for those of Kubernetes' controllers and the kubelet.
// A write is logged before its sender has the whole answer, though a watcher may see it sooner.
func (c *Cluster) Writes(since Mark) (Writes, error) {
	f, err := os.Open(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if _, err := f.Seek(int64(since), io.SeekStart); err != nil {
		return nil, err
	}
	var writes Writes
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return writes, nil
		} else if err != nil {
			return nil, err
		}
		// A mark can fall inside a line that is being written; that line belongs before the mark.
		var event auditEvent
		if json.Unmarshal(line, &event) == nil {
			writes = append(writes, event.write())
		}
	}
}

type auditEvent struct {
	RequestURI     string
	Verb           string
	StageTimestamp time.Time
	User           struct{ Username string }
	ObjectRef      struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
	RequestObject  *metav1.DeleteOptions
}

func (e auditEvent) write() Write {
	ref := e.ObjectRef
	w := Write{
		Time: e.StageTimestamp, User: e.User.Username, Verb: e.Verb, Code: e.ResponseStatus.Code,
		Group: ref.APIGroup, Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name,
	}
	if uri, err := url.Parse(e.RequestURI); err == nil {
		w.DryRun = uri.Query().Has("dryRun")
	}
	if options := e.RequestObject; options != nil {
		w.DryRun = len(options.DryRun) > 0 // with a body, the API server ignores the URL
		if options.PropagationPolicy != nil {
			w.Propagation = *options.PropagationPolicy
		}
		if options.Preconditions != nil && options.Preconditions.UID != nil {
			w.UID = *options.Preconditions.UID
		}
	}
	return w
}
