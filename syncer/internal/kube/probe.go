package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	discovery "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/model"
)

const (
	discoveryType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"
	// probeGap keeps a crowd of callers that want a fresh answer down to a few requests.
	probeGap = 50 * time.Millisecond
	// vanishAfter is how long a kind must stay out of discovery to count as gone, when nothing proves it.
	vanishAfter = 2 * time.Minute
)

var (
	crdKind        = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	apiServiceKind = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// prober finds out whether the cluster is up, and what it serves.
type prober struct {
	cluster   *Cluster
	core, all document
	version   string
	// missing says since when a kind that is still in the catalog has been out of discovery.
	missing map[schema.GroupKind]time.Time
}

type document struct {
	etag   string
	groups []discovery.APIGroupDiscovery
}

func (c *Cluster) keepProbing(ctx context.Context) {
	p := prober{cluster: c}
	for lastGood := time.Now(); ; {
		select {
		case <-c.probeNow:
		default:
		}
		number := c.probesBegun.Add(1)
		changed, err := p.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		wait, least := backoff.Jitter(c.timing.probeEvery), probeGap
		if err == nil {
			lastGood = time.Now()
		} else {
			wait = c.timing.afterOutage(lastGood)
			least = min(wait, c.timing.askedRetry)
		}
		c.recordProbe(err, changed, wait)
		c.probesEnded.Store(number)
		c.probed.raise()
		pause(ctx, least, nil)
		pause(ctx, wait-least, c.probeNow)
	}
}

func (c *Cluster) recordProbe(err error, changed bool, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, wasDown := time.Now(), c.contact.Error != ""
	if err == nil {
		c.contact = model.Contact{LastSuccess: now}
		c.unusable.Store(nil)
	} else {
		if !wasDown {
			c.contact.Since = now
			c.log.Warn("cluster is unreachable", "error", err)
		}
		fault := c.fault(err)
		c.contact.Error, c.contact.NextTry = fault.Err.Error(), now.Add(wait)
		c.unusable.Store(fault)
	}
	if wasDown && err == nil {
		c.log.Info("cluster is reachable again")
	}
	if changed || wasDown != (err != nil) {
		c.moved.raise()
		for view := range c.views {
			view.notify()
		}
	}
}

// probe reports whether the catalog has changed.
func (p *prober) probe(ctx context.Context) (bool, error) {
	c := p.cluster
	timed, cancel := context.WithTimeout(ctx, c.timing.probe)
	defer cancel()
	before := [3]string{p.version, p.core.etag, p.all.etag}
	err := p.read(timed)
	if err != nil && timed.Err() == nil {
		err = p.read(timed) // One cut connection or one 401 does not make the cluster down.
	}
	switch {
	case err != nil && timed.Err() != nil:
		// Calls that hang on the same connections fail now, and the next probe gets a new one.
		err = fmt.Errorf("no answer from %s within %s", c.client.base.Host, c.timing.probe)
		if exec := c.config.REST.ExecProvider; exec != nil {
			err = fmt.Errorf("%w, or none from the credential command %s", err, exec.Command)
		}
		c.unusable.Store(c.fault(err))
		c.client.dialer.CloseAll()
		return false, err
	case err != nil:
		return false, err
	case before == [3]string{p.version, p.core.etag, p.all.etag} && p.all.etag != "" && len(p.missing) == 0:
		return false, nil
	}
	return p.publish(timed), nil
}

func (p *prober) read(ctx context.Context) error {
	resp, err := p.cluster.client.send(ctx, call{method: http.MethodGet, path: "version"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var info version.Info
	if err := json.NewDecoder(resp.Body).Decode(&info); err != nil {
		return fmt.Errorf("read the Kubernetes version: %w", err)
	}
	core, all := p.core, p.all
	if err := p.readDocument(ctx, "api", &core); err != nil {
		return err
	}
	if err := p.readDocument(ctx, "apis", &all); err != nil {
		return err
	}
	p.version, p.core, p.all = info.GitVersion, core, all
	return nil
}

func (p *prober) readDocument(ctx context.Context, path string, doc *document) error {
	header := http.Header{"Accept": {discoveryType}}
	if doc.etag != "" {
		header.Set("If-None-Match", doc.etag)
	}
	resp, err := p.cluster.client.send(ctx, call{method: http.MethodGet, path: path, header: header})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified {
		return nil
	}
	var list discovery.APIGroupDiscoveryList
	if err := json.NewDecoder(resp.Body).Decode(&list); err != nil {
		return fmt.Errorf("read discovery: %w", err)
	}
	if list.Kind != "APIGroupDiscoveryList" {
		return errors.New("it offers no aggregated discovery; Headway needs Kubernetes 1.27 or later")
	}
	*doc = document{etag: resp.Header.Get("ETag"), groups: list.Items}
	return nil
}

func (p *prober) publish(ctx context.Context) bool {
	before := p.cluster.catalog.Load()
	next := newCatalog(p.version, slices.Concat(p.core.groups, p.all.groups))
	if before != nil {
		p.carryOver(ctx, before, next)
	}
	slices.Sort(next.apiVersions)
	next.apiVersions = slices.Compact(next.apiVersions)
	if next.equal(before) {
		return false
	}
	p.cluster.catalog.Store(next)
	return true
}

// carryOver keeps the kinds that discovery has dropped without proof. An API server that
// is starting leaves groups out, and a kind taken for gone would make its objects look absent.
func (p *prober) carryOver(ctx context.Context, before, next *catalog) {
	missing := map[schema.GroupKind]time.Time{}
	for kind, old := range before.preferred {
		if _, ok := next.preferred[kind]; ok {
			continue
		}
		since := cmp.Or(p.missing[kind], time.Now())
		if next.unavailable[kind.Group] || (time.Since(since) < vanishAfter && !p.provenGone(ctx, old)) {
			missing[kind] = since
			next.add(old)
		}
	}
	for _, old := range before.served {
		if _, ok := missing[old.GroupKind()]; ok {
			next.add(old)
		}
	}
	p.missing = missing
}

// provenGone reports whether neither the kind's own URL nor its CRD exists.
func (p *prober) provenGone(ctx context.Context, old resource) bool {
	for _, r := range []call{
		{resource: old, query: map[string][]string{"limit": {"1"}}},
		{resource: resource{GroupVersionKind: crdKind.WithVersion("v1"), plural: "customresourcedefinitions"}, name: old.plural + "." + old.Group},
	} {
		r.method = http.MethodGet
		resp, err := p.cluster.client.send(ctx, r)
		if err == nil {
			_ = resp.Body.Close()
		}
		if !apierrors.IsNotFound(err) {
			return false
		}
	}
	return true
}

// expectKinds has discovery read again, now and a little later, as it trails a change to a CRD.
func (c *Cluster) expectKinds() {
	for _, delay := range []time.Duration{0, 300 * time.Millisecond, 2 * time.Second} {
		time.AfterFunc(delay, func() { changes.Wake(c.probeNow) })
	}
}
