package argocd

import (
	"errors"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Presence knows which of Argo CD's controllers have replicas in the control namespace, from a watch of
// each of the WorkloadKinds. It is safe for concurrent use.
type Presence struct {
	mu sync.Mutex
	// unread holds, for each kind that has been tried, why it cannot be told. A kind that was listed has nil.
	unread  map[string]error
	running map[model.Ref]Component
}

// NewPresence cannot tell until each kind has been listed.
func NewPresence() *Presence {
	return &Presence{unread: map[string]error{}, running: map[model.Ref]Component{}}
}

// Replace takes the list of a kind.
func (p *Presence) Replace(kind string, all []*unstructured.Unstructured) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unread[kind] = nil
	maps.DeleteFunc(p.running, func(ref model.Ref, _ Component) bool { return ref.Kind == kind })
	for _, obj := range all {
		p.see(obj)
	}
}

// See takes a workload that is new or has changed.
func (p *Presence) See(obj *unstructured.Unstructured) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.see(obj)
}

func (p *Presence) see(obj *unstructured.Unstructured) {
	ref := manifest.RefOf(obj)
	delete(p.running, ref)
	pods, _, _ := unstructured.NestedInt64(obj.Object, "status", "replicas")
	if component := ComponentOf(ref, obj); component != "" && (wantsReplicas(obj) || pods > 0) {
		p.running[ref] = component
	}
}

// Forget takes a workload that has been deleted.
func (p *Presence) Forget(ref model.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, ref)
}

// Fail takes the error of a watch, or nil when it works again. What is known lasts through an outage,
// but not once Headway has lost the permission to look.
func (p *Presence) Fail(kind string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before, tried := p.unread[kind]; err == nil && tried {
		p.unread[kind] = nil
	} else if err != nil && (!tried || before != nil || apierrors.IsForbidden(err)) {
		p.unread[kind] = err
	}
}

// Tried reports whether each kind has been asked for, whatever the answer.
func (p *Presence) Tried() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unread) == len(WorkloadKinds)
}

// RunsApps returns a refusal if Argo CD's application controller runs, or if that cannot be told.
func (p *Presence) RunsApps() error {
	return p.runs(AppController, "Argo CD's controller is running (%s), so Headway only observes. Adopt an app, or scale that controller to zero")
}

// RunsSets is RunsApps for the ApplicationSet controller.
func (p *Presence) RunsSets() error {
	return p.runs(SetController, "Argo CD's ApplicationSet controller is running (%s), so ApplicationSets stay with it")
}

// SendsNotifications is RunsApps for the notifications controller.
func (p *Presence) SendsNotifications() error {
	return p.runs(NotificationsController, "Argo CD's notifications controller is running (%s), so Headway sends only its own triggers")
}

var errNotTried = errors.New("the namespace has not been read yet")

func (p *Presence) runs(component Component, format string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ref := range slices.SortedFunc(maps.Keys(p.running), model.Ref.Compare) {
		if p.running[ref] == component {
			return model.Errorf(model.Refused, format, ref)
		}
	}
	for _, kind := range WorkloadKinds {
		err, tried := p.unread[kind]
		if !tried {
			err = errNotTried
		}
		if err != nil {
			return model.Errorf(model.Refused, "Headway only observes, as it cannot tell whether Argo CD is running: %w", err)
		}
	}
	return nil
}
