package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	discovery "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// openShiftLike registers the sandbox again, behind a proxy that gives the kinds Project and Template of a group OpenShift's habits.
func openShiftLike(t *testing.T, h *harness.Headway, name, group string) harness.AppOption {
	target, err := url.Parse(h.Cluster.Config.Host)
	scope.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(h.Cluster.Config)
	scope.Check(t, err)
	proxy.FlushInterval = -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(resp *http.Response) error {
		if resp.Request.URL.Path != "/apis" || resp.StatusCode != http.StatusOK {
			return nil
		}
		return addProcessedTemplates(resp, group)
	}
	var created atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding")
		if isProject := strings.Contains(r.URL.Path, group+"/v1/projects"); isProject && r.Method == http.MethodPatch && !created.Load() {
			status := apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, name).Status()
			status.Kind = "Status"
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(status)
			return
		} else if isProject && r.Method == http.MethodPost && !r.URL.Query().Has("dryRun") {
			created.Store(true)
		}
		proxy.ServeHTTP(w, r)
	}))
	config := rest.CopyConfig(h.Cluster.Config)
	config.Host, config.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	h.Kube.Apply(harness.ClusterSecret(name, config))
	t.Cleanup(func() {
		scope.Check(t, h.Kube.Resource("Secret").Delete(context.WithoutCancel(t.Context()), "cluster-"+name, metav1.DeleteOptions{}))
		scope.Check(t, server.Config.Close()) // Unlike the server's own Close, it does not wait for watches.
	})
	return func(app *api.Application) { app.Spec.Destination.Server, app.Spec.Destination.Name = "", name }
}

// addProcessedTemplates lists, before templates, a second resource of that kind which only takes a POST.
func addProcessedTemplates(resp *http.Response, group string) error {
	defer resp.Body.Close()
	var list discovery.APIGroupDiscoveryList
	if err := json.NewDecoder(resp.Body).Decode(&list); err != nil {
		return err
	}
	for _, served := range list.Items {
		if served.Name == group {
			served.Versions[0].Resources = slices.Insert(served.Versions[0].Resources, 0, discovery.APIResourceDiscovery{
				Resource: "processedtemplates", ResponseKind: &metav1.GroupVersionKind{Kind: "Template"}, Scope: discovery.ScopeNamespace, Verbs: []string{"create"},
			})
		}
	}
	body, err := json.Marshal(list)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	resp.Header.Del("Content-Length")
	return err
}

func TestOpenShiftsProjectAndTemplateAreApplied(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		h, name := harness.Shared(t), sandboxtest.UniqueName(t)
		group := name + ".example.com"
		for kind, reach := range map[string]string{"Project": "Cluster", "Template": "Namespaced"} {
			h.Kube.Apply(strings.NewReplacer(harness.NameToken, name, "Widget", kind, "widgets", strings.ToLower(kind)+"s", "Namespaced", reach).Replace(widgetCRD))
		}
		files := func(size int) harness.Files {
			const object = "apiVersion: %s/v1\nkind: %s\nmetadata: {name: %s}\nspec: {size: %d}"
			return oneFile(fmt.Sprintf(object, group, "Project", name, size), fmt.Sprintf(object, group, "Template", name, size))
		}
		app := h.NewApp(files(1), mode, openShiftLike(t, h, name, group))
		app.WaitStatus(api.OutOfSync)
		app.MustSync()
		app.Commit(files(2))
		app.MustSync()
		wantField(t, app, "Project."+group+"/"+name, "spec.size", "2")
		wantField(t, app, "Template."+group+"/"+name, "spec.size", "2")
		wantSyncedAgain(t, app)
	})
}
