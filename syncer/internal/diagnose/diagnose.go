// Package diagnose explains a wait or a failure: the chain of objects down to the one at fault, the evidence, and the ways out.
// It reads only through a World, and a bounded amount. A read that fails makes the answer less exact, never absent.
//
// A summary holds no count or time that changes while the cause stays the same, since each change is a write to the app's status.
// It never quotes a container's output, which is not for everyone who may see the app.
package diagnose

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// Cluster is the cluster that the objects are in.
type Cluster interface {
	// Get returns nil, nil for an object that does not exist.
	Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error)
	List(ctx context.Context, kind schema.GroupKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error)
	ChildRefs(uid types.UID) []model.Ref
	Events(ctx context.Context, ref model.Ref) ([]model.Event, error)
	Logs(ctx context.Context, req model.LogRequest) (io.ReadCloser, error)
	Resource(ctx context.Context, resource schema.GroupResource) (schema.GroupKind, bool)
}

// The codes of causes. docs/stuck.md explains each.
const (
	codeImagePull      = "ImagePull"
	codeCrashLoop      = "CrashLoop"
	codeOutOfMemory    = "OutOfMemory"
	codeExited         = "Exited"
	codeEvicted        = "Evicted"
	codeProbe          = "Probe"
	codeCannotStart    = "CannotStart"
	codeUnschedulable  = "Unschedulable"
	codeMissingObject  = "MissingObject"
	codeMount          = "Mount"
	codeUnboundClaim   = "UnboundClaim"
	codeFirstPod       = "AwaitsFirstPod"
	codeNoAddress      = "NoAddress"
	codeOldPod         = "OldPod"
	codeNode           = "NodeDown"
	codeRunning        = "Running"
	codeSuspended      = "Suspended"
	codeNoController   = "NoController"
	codeHealthScript   = "HealthScript"
	codeUnhealthy      = "Unhealthy"
	codeHealthy        = "Healthy"
	codeGone           = "Gone"
	codeQuota          = "Quota"
	codeWebhookDown    = "WebhookDown"
	codeDenied         = "Denied"
	codeForbidden      = "Forbidden"
	codeRejected       = "Rejected"
	codeFinalizer      = "Finalizer"
	codeClaimInUse     = "ClaimInUse"
	codeAPIServiceDown = "APIServiceDown"
	codeDeleting       = "Deleting"
	codeProject        = "Project"
	codeRepository     = "Repository"
	codeCluster        = "Cluster"
	codeSettings       = "Settings"
	codeRender         = "Render"
	codePanic          = "Panic"
	codeError          = "Error"
)

// Telling reports whether a cause says more than that something takes time.
func Telling(c *model.Cause) bool { return c.Code != codeRunning && c.Code != codeDeleting }

// Outside reports whether a cause lies in the cluster or in Headway's settings, so that no other release of the app would end it.
func Outside(c *model.Cause) bool {
	switch c.Code {
	case codeNode, codeCluster, codeAPIServiceDown, codeWebhookDown, codeNoController, codeHealthScript, codeSettings:
		return true
	case codeUnschedulable: // The summary quotes the scheduler, which names the taints of nodes that are down.
		return strings.Contains(c.Summary, corev1.TaintNodeUnreachable) || strings.Contains(c.Summary, corev1.TaintNodeNotReady)
	}
	return false
}

// Recurs reports whether the cause with this code leaves an app Healthy for a while, each time before it strikes again.
func Recurs(code string) bool { return code == codeCrashLoop || code == codeOutOfMemory }

// maxVisits is how many objects one diagnosis descends into.
const maxVisits = 30

// search is one diagnosis.
type search struct {
	cluster Cluster
	seen    map[types.UID]bool
}

func newSearch(w Cluster) *search { return &search{cluster: w, seen: map[types.UID]bool{}} }

// visit reports whether obj may be looked into. Owner references can form a cycle.
func (s *search) visit(obj *unstructured.Unstructured) bool {
	if s.seen[obj.GetUID()] || len(s.seen) >= maxVisits {
		return false
	}
	s.seen[obj.GetUID()] = true
	return true
}

// find reads an object that would only add detail, so that not being able to is the same as its absence.
func (s *search) find(ctx context.Context, ref model.Ref) *unstructured.Unstructured {
	obj, err := s.cluster.Get(ctx, ref)
	if err != nil {
		return nil
	}
	return obj
}

// list is find for many. They come in order of name, so that the same one is blamed each time.
func (s *search) list(ctx context.Context, kind schema.GroupKind, namespace, selector string) []*unstructured.Unstructured {
	objects, err := s.cluster.List(ctx, kind, namespace, selector)
	if err != nil {
		return nil
	}
	return slices.SortedFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
}

// absent is true only when the API server says so.
func (s *search) absent(ctx context.Context, ref model.Ref) bool {
	obj, err := s.cluster.Get(ctx, ref)
	return err == nil && obj == nil
}

// children reads the first few of an object's children.
func (s *search) children(ctx context.Context, parent *unstructured.Unstructured) []*unstructured.Unstructured {
	refs := slices.SortedFunc(slices.Values(s.cluster.ChildRefs(parent.GetUID())), model.Ref.Compare)
	var children []*unstructured.Unstructured
	for _, ref := range refs[:min(len(refs), max(0, maxVisits-len(s.seen)))] {
		if child := s.find(ctx, ref); child != nil {
			children = append(children, child)
		}
	}
	return children
}

// as gives an object its Go type. The API server has checked the shape, and a field that still does not fit stays empty.
func as[T any](obj *unstructured.Unstructured) *T {
	typed := new(T)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed)
	return typed
}

func text(obj *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(obj.Object, path...)
	return value
}

// maxSummary is in characters. The whole of a longer message belongs in the evidence.
const maxSummary = 400

func cause(code, format string, args ...any) *model.Cause {
	summary := []rune(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
	if len(summary) > maxSummary {
		summary = append(summary[:maxSummary], '…')
	}
	return &model.Cause{Code: code, Summary: string(summary)}
}

func blocker(code, format string, args ...any) *model.Cause {
	c := cause(code, format, args...)
	c.Blocker = true
	return c
}

func advise(c *model.Cause, format string, args ...any) *model.Cause {
	c.Remedies = append(c.Remedies, model.Remedy{Text: fmt.Sprintf(format, args...)})
	return c
}

func offer(c *model.Cause, action model.RemedyAction, ref model.Ref, label string) *model.Cause {
	c.Remedies = append(c.Remedies, model.Remedy{Action: action, Ref: ref, Text: label})
	return c
}

func prove(c *model.Cause, evidence ...model.Evidence) *model.Cause {
	c.Evidence = append(c.Evidence, evidence...)
	return c
}

// under puts ref at the head of the chain.
func under(ref model.Ref, c *model.Cause) *model.Cause {
	c.Chain = slices.Insert(c.Chain, 0, model.Link{Ref: ref})
	return c
}
