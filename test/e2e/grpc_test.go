package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// credential is every password and token that the walk saves. No reply may hold it.
const credential = "marker-of-a-credential"

// grpcCall is one method, asked in a way that succeeds for admin. In its texts, $NAME stands for a value of the walk.
type grpcCall struct {
	method, request string
	// want is a part of admin's reply, and audit the action that it leaves in the audit trail.
	want, audit string
	access      grpcAccess
	// before, if set, readies the call.
	before func()
}

// grpcAccess is what a caller with no permission gets.
type grpcAccess int

const (
	denied grpcAccess = iota
	// filtered is an answer that lacks what admin's has.
	filtered
	// unfiltered is the same answer as admin's, and public one that needs no token either.
	unfiltered
	public
	// silent is a stream that has nothing to send.
	silent
)

func service(name string, calls ...grpcCall) []grpcCall {
	for i := range calls {
		calls[i].method = name + "/" + calls[i].method
	}
	return calls
}

func packed(t *testing.T, files harness.Files) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for name, content := range files {
		scope.Check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		scope.Check(t, err)
	}
	scope.Check(t, archive.Close())
	scope.Check(t, zipped.Close())
	return out.Bytes()
}

// startCatalog serves the chart "shop" 1.0.0, and the OCI artifact "bundle" with the tag 1.0.0.
func startCatalog(t *testing.T) *httptest.Server {
	t.Helper()
	digest := func(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }
	layer := string(packed(t, harness.Files{"a.yaml": harness.ConfigMap("a", "1")}))
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "annotations": {"org.opencontainers.image.authors": "the shop team"},
		"config": {"mediaType": "application/vnd.oci.empty.v1+json", "digest": %q, "size": 2},
		"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip", "digest": %q, "size": %d}]}`, digest("{}"), digest(layer), len(layer))
	content := map[string]string{
		"/index.yaml":                "apiVersion: v1\nentries: {shop: [{name: shop, version: 1.0.0, urls: [shop.tgz]}]}",
		"/shop.tgz":                  string(packed(t, harness.Files{"shop/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, description: sells things}"})),
		"/v2/":                       "{}",
		"/v2/bundle/tags/list":       `{"tags": ["1.0.0"]}`,
		"/v2/bundle/manifests/1.0.0": manifest, "/v2/bundle/manifests/" + digest(manifest): manifest, "/v2/bundle/blobs/" + digest(layer): layer,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, found := content[r.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		} else if text == manifest {
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Docker-Content-Digest", digest(manifest))
		}
		_, _ = io.WriteString(w, text)
	}))
	t.Cleanup(server.Close)
	return server
}

// newSigner returns a GPG key, and its public part as an admin would paste it.
func newSigner(t *testing.T) (key *openpgp.Entity, armored string) {
	t.Helper()
	key, err := openpgp.NewEntity("release", "", "release@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	scope.Check(t, err)
	var text strings.Builder
	block, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	scope.Check(t, err)
	scope.Check(t, key.Serialize(block))
	scope.Check(t, block.Close())
	return key, text.String()
}

// accountToken returns that of a new ServiceAccount, which may manage the Secrets of its namespace.
func accountToken(t *testing.T, h *harness.Headway) string {
	t.Helper()
	kube := h.Kube.NewNamespace()
	kube.Apply(harness.Documents(
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: manager}}`,
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, annotations: {kubernetes.io/service-account.name: manager}}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: manager}, roleRef: {kind: ClusterRole, name: cluster-admin},
  subjects: [{kind: ServiceAccount, name: manager, namespace: `+kube.Namespace+`}]}`,
	))
	var secret corev1.Secret
	h.Eventually("the account's token", func() bool { kube.Read("Secret/token", &secret); return len(secret.Data["token"]) > 0 })
	return string(secret.Data["token"])
}

func appCalls(admin *harness.Client, app, slow *harness.App) []grpcCall {
	const (
		named  = `{"name": "$APP"}`
		object = `"name": "$APP", "namespace": "$APP", "resourceName": "web", "group": "apps", "kind": "Deployment"`
		spec   = `{"project": "vault", "source": {"repoURL": "$REPO", "path": "."}, "destination": {"name": "in-cluster", "namespace": "$APP"}`
		made   = `{"metadata": {"name": "made"}, "spec": ` + spec
	)
	idle := func() { app.WaitSynced(); admin.Get(app.Route("?refresh=normal")) }
	return service("application.ApplicationService",
		grpcCall{method: "List", request: `{"projects": ["vault"]}`, want: "$APP", access: filtered},
		grpcCall{method: "Watch", request: named, want: `"type":"ADDED"`, access: silent},
		grpcCall{method: "Get", request: `{"name": "$APP", "refresh": "hard"}`, want: `"status":"Synced"`},
		grpcCall{method: "GetApplicationSyncWindows", request: named, want: `"canSync":true`},
		grpcCall{method: "ListLinks", request: named, want: "https://wiki.example/$APP"},
		grpcCall{method: "GetManifests", request: named, want: "shop:1"},
		grpcCall{method: "GetManifestsWithFiles", request: `{"query": {"name": "$APP", "checksum": "$SUM"}}` + "\n" + `{"chunk": {"chunk": "$TAR"}}`, want: "uploaded"},
		grpcCall{method: "RevisionMetadata", request: `{"name": "$APP", "revision": "main"}`, want: `"author":`},
		grpcCall{method: "RevisionChartDetails", request: `{"name": "chart", "revision": "1.0.0"}`, want: "sells things"},
		grpcCall{method: "GetOCIMetadata", request: `{"name": "artifact", "revision": "1.0.0"}`, want: "the shop team"},
		grpcCall{method: "ResourceTree", request: `{"applicationName": "$APP"}`, want: `"kind":"Pod"`},
		grpcCall{method: "WatchResourceTree", request: `{"applicationName": "$APP"}`, want: `"kind":"ReplicaSet"`},
		grpcCall{method: "ManagedResources", request: `{"applicationName": "$APP", "kind": "Secret"}`, want: "++++++++"},
		grpcCall{method: "ServerSideDiff", want: `"modified":true`,
			request: `{"appName": "$APP", "targetManifests": ["{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"a\", \"namespace\": \"$APP\"}}"]}`},
		grpcCall{method: "ListResourceEvents", request: named, want: `"reason":`},
		grpcCall{method: "PodLogs", request: named, want: "starting shop:1"},
		grpcCall{method: "GetResource", request: "{" + object + "}", want: "shop:1"},
		grpcCall{method: "ListResourceLinks", request: "{" + object + "}", want: "https://logs.example/web"},
		grpcCall{method: "ListResourceActions", request: "{" + object + "}", want: `"name":"restart"`},
		grpcCall{method: "RunResourceAction", request: "{" + object + `, "action": "restart"}`, audit: "resource-action"},
		grpcCall{method: "RunResourceActionV2", request: "{" + object + `, "action": "scale", "resourceActionParameters": [{"name": "replicas", "value": "1"}]}`, audit: "resource-action"},
		grpcCall{method: "PatchResource", want: "patched", audit: "patch-resource",
			request: "{" + object + `, "patchType": "application/merge-patch+json", "patch": "{\"metadata\": {\"labels\": {\"patched\": \"yes\"}}}"}`},
		grpcCall{method: "DeleteResource", request: `{"name": "$APP", "namespace": "$APP", "resourceName": "db", "kind": "Secret"}`, audit: "delete"},
		grpcCall{method: "Sync", request: `{"name": "$APP", "infos": [{"name": "reason", "value": "the walk"}]}`, want: `"info":[{"name":"reason","value":"the walk"}]`, audit: "sync",
			before: func() { app.WaitGone("Secret/db") }},
		grpcCall{method: "Rollback", request: `{"name": "$APP", "id": 0}`, want: `"operationState":`, audit: "rollback", before: idle},
		grpcCall{method: "TerminateOperation", request: `{"name": "$SLOW"}`, audit: "terminate", before: func() { slow.StartSync(); slow.WaitRunning("migrate") }},
		grpcCall{method: "Create", request: `{"application": ` + made + `}}}`, want: `"uid":`, audit: "create"},
		grpcCall{method: "Update", request: `{"application": ` + made + `, "revisionHistoryLimit": 3}}}`, want: `"revisionHistoryLimit":"3"`, audit: "update"},
		grpcCall{method: "UpdateSpec", request: `{"name": "made", "spec": ` + spec + `, "revisionHistoryLimit": 4}}`, want: `"revisionHistoryLimit":"4"`, audit: "update"},
		grpcCall{method: "Patch", request: `{"name": "made", "patchType": "merge", "patch": "{\"spec\": {\"revisionHistoryLimit\": 5}}"}`, want: `"revisionHistoryLimit":"5"`, audit: "update"},
		grpcCall{method: "Delete", request: `{"name": "made", "cascade": false}`, audit: "delete"},
	)
}

func setCalls(h *harness.Headway, admin *harness.Client) []grpcCall {
	const named, set = `{"name": "fleet"}`, `{"metadata": {"name": "fleet"}, "spec": {"generators": [{"list": {"elements": [{"raw": "$ELEMENT"}]}}],
		"template": {"metadata": {"name": "fleet-{{env}}"}, "spec": {"project": "vault", "source": {"repoURL": "$REPO", "path": "."}, "destination": {"name": "in-cluster"}}}}}`
	listed := func() {
		h.Eventually("the set to list its app", func() bool { return strings.Contains(admin.Get("/api/v1/applicationsets/fleet"), "fleet-dev") })
	}
	return service("applicationset.ApplicationSetService",
		grpcCall{method: "Generate", request: `{"applicationSet": ` + set + `}`, want: "fleet-dev"},
		grpcCall{method: "Create", request: `{"applicationset": ` + set + `}`, want: `"uid":`, audit: "save-set"},
		grpcCall{method: "List", request: "{}", want: "fleet", access: filtered, before: listed},
		grpcCall{method: "Watch", request: named, want: `"type":"ADDED"`, access: silent},
		grpcCall{method: "Get", request: named, want: "$ELEMENT"},
		grpcCall{method: "ResourceTree", request: named, want: "fleet-dev"},
		grpcCall{method: "ListResourceEvents", request: named, want: "ResourceCreated"},
		grpcCall{method: "Delete", request: named, audit: "delete-set"},
	)
}

func projectCalls() []grpcCall {
	const named, project = `{"name": "team"}`, `{"project": {"metadata": {"name": "team", "labels": {"tier": "low"}}, "spec": {"roles": [{"name": "ci"}],
		"syncWindows": [{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}]`
	return service("project.ProjectService",
		grpcCall{method: "Create", request: project + `}}}`, want: `"uid":`, audit: "create-project"},
		grpcCall{method: "Update", request: project + `, "description": "changed"}}}`, want: "changed", audit: "update-project"},
		grpcCall{method: "List", request: "{}", want: "team", access: filtered},
		grpcCall{method: "Get", request: named, want: "changed"},
		grpcCall{method: "GetDetailedProject", request: `{"name": "vault"}`, want: "$REPO"},
		grpcCall{method: "GetGlobalProjects", request: named, want: "vault"},
		grpcCall{method: "GetSyncWindowsState", request: named, want: "deny"},
		grpcCall{method: "ListLinks", request: named, want: "https://teams.example/team"},
		grpcCall{method: "ListEvents", request: named, want: "ResourceCreated"},
		grpcCall{method: "CreateToken", request: `{"project": "team", "role": "ci", "id": "deploy"}`, want: `"token":"ey`, audit: "create-token"},
		grpcCall{method: "DeleteToken", request: `{"project": "team", "role": "ci", "id": "deploy"}`, audit: "revoke-token"},
		grpcCall{method: "Delete", request: named, audit: "delete-project"},
	)
}

func repositoryCalls() (calls []grpcCall) {
	const named, repo = `{"repo": "$OTHER"}`, `{"repo": {"repo": "$OTHER", "username": "bot", "password": "` + credential + `"}}`
	for _, names := range [][4]string{{"Create", "Update", "List", "Delete"}, {"CreateRepository", "UpdateRepository", "ListRepositories", "DeleteRepository"}} {
		calls = append(calls,
			grpcCall{method: names[0], request: repo, want: "$OTHER", audit: "add-repository"},
			grpcCall{method: names[1], request: repo, want: "$OTHER", audit: "update-repository"},
			grpcCall{method: names[2], request: "{}", want: `"username":"bot"`, access: filtered},
			grpcCall{method: "Get", request: named, want: `"status":"Successful"`},
			grpcCall{method: names[3], request: named, audit: "remove-repository"},
		)
	}
	const template = `{"creds": {"url": "https://git.example/team", "username": "bot", "password": "` + credential + `"}}`
	return slices.Concat(service("repository.RepositoryService", append(calls,
		grpcCall{method: "ValidateAccess", request: named},
		grpcCall{method: "ListRefs", request: named, want: `"branches":["main"]`},
		grpcCall{method: "ListApps", request: `{"repo": "$OTHER", "appName": "new", "appProject": "vault"}`, want: `"type":"Helm"`},
		grpcCall{method: "GetAppDetails", request: `{"source": {"repoURL": "$OTHER", "path": "chart"}, "appName": "new", "appProject": "vault"}`, want: `"name":"replicas"`},
		grpcCall{method: "GetHelmCharts", request: `{"repo": "http://$CATALOG"}`, want: `"name":"shop"`},
		grpcCall{method: "ListOCITags", request: `{"repo": "oci://$CATALOG/bundle"}`, want: "1.0.0"},
	)...), service("repocreds.RepoCredsService",
		grpcCall{method: "CreateRepositoryCredentials", request: template, want: "git.example", audit: "add-credentials"},
		grpcCall{method: "UpdateRepositoryCredentials", request: template, want: "git.example", audit: "update-credentials"},
		grpcCall{method: "ListRepositoryCredentials", request: "{}", want: "git.example", access: filtered},
		grpcCall{method: "DeleteRepositoryCredentials", request: `{"url": "https://git.example/team"}`, audit: "remove-credentials"},
	))
}

func settingsCalls() []grpcCall {
	const cluster = `{"server": "$SERVER"}`
	return slices.Concat(service("cluster.ClusterService",
		grpcCall{method: "Create", want: `"name":"edge"`, audit: "add-cluster",
			request: `{"cluster": {"server": "$SERVER", "name": "edge", "config": {"bearerToken": "$TOKEN", "tlsClientConfig": {"caData": "$CA"}}}}`},
		grpcCall{method: "Update", request: `{"cluster": {"server": "$SERVER", "name": "far"}, "updatedFields": ["name"]}`, want: `"name":"far"`, audit: "update-cluster"},
		grpcCall{method: "List", request: "{}", want: "far", access: filtered},
		grpcCall{method: "Get", request: `{"id": {"type": "name", "value": "far"}}`, want: "$SERVER"},
		grpcCall{method: "InvalidateCache", request: cluster, want: "far", audit: "relist-cluster"},
		grpcCall{method: "RotateAuth", request: cluster, audit: "rotate-cluster-token"},
		grpcCall{method: "Delete", request: cluster, audit: "remove-cluster"},
	), service("certificate.CertificateService",
		grpcCall{method: "CreateCertificate", request: `{"certificates": {"items": [{"serverName": "git.example", "certType": "https", "certData": "$CA"}]}}`, want: "git.example", audit: "add-certificates"},
		grpcCall{method: "ListCertificates", request: `{"certType": "https"}`, want: "git.example"},
		grpcCall{method: "DeleteCertificate", request: `{"hostNamePattern": "git.*"}`, want: "git.example", audit: "remove-certificates"},
	), service("gpgkey.GPGKeyService",
		grpcCall{method: "Create", request: `{"publickey": {"keyData": $KEYDATA}}`, want: "$KEYID", audit: "add-gpg-keys"},
		grpcCall{method: "List", request: "{}", want: "release@example.com"},
		grpcCall{method: "Get", request: `{"keyID": "$KEYID"}`, want: "PUBLIC KEY"},
		grpcCall{method: "Delete", request: `{"keyID": "$KEYID"}`, audit: "remove-gpg-key"},
	), service("account.AccountService",
		grpcCall{method: "CanI", request: `{"resource": "clusters", "action": "get", "subresource": "*"}`, want: "yes", access: filtered},
		grpcCall{method: "CreateToken", request: `{"name": "ci", "id": "deploy"}`, want: `"token":"ey`, audit: "create-token"},
		grpcCall{method: "ListAccounts", request: "{}", want: "deploy", access: filtered},
		grpcCall{method: "GetAccount", request: `{"name": "ci"}`, want: "deploy"},
		grpcCall{method: "DeleteToken", request: `{"name": "ci", "id": "deploy"}`, audit: "revoke-token"},
		grpcCall{method: "UpdatePassword", request: `{"name": "ci", "currentPassword": "$PASSWORD", "newPassword": "` + credential + `"}`, audit: "set-password"},
	), service("cluster.SettingsService",
		grpcCall{method: "Get", request: "{}", want: "https://cd.example", access: public},
		grpcCall{method: "GetPlugins", request: "{}", access: unfiltered},
	), service("notification.NotificationService",
		grpcCall{method: "ListTriggers", request: "{}", want: "on-done", access: unfiltered},
		grpcCall{method: "ListServices", request: "{}", want: "slack", access: unfiltered},
		grpcCall{method: "ListTemplates", request: "{}", want: "done", access: unfiltered},
	), service("version.VersionService",
		grpcCall{method: "Version", request: "{}", want: api.ArgoCDVersion, access: public},
	), service("session.SessionService",
		grpcCall{method: "Create", request: `{"username": "admin", "password": "$PASSWORD"}`, want: `"token":"ey`, audit: "sign-in", access: public},
		grpcCall{method: "GetUserInfo", request: "{}", want: `"loggedIn":`, access: public},
		grpcCall{method: "Delete", request: "{}", audit: "sign-out", access: public},
	))
}

// grpcWalk asks each method as nobody, as a user with no permission, and as admin.
type grpcWalk struct {
	*harness.GRPC
	h      *harness.Headway
	values *strings.Replacer
	// auditor outlasts admin's sign-out.
	admin, auditor *harness.Client
	nobody         string
	secrets        []string
}

func (w *grpcWalk) ask(t *testing.T, token string, call grpcCall) (string, codes.Code) {
	t.Helper()
	reply, err := w.Call(token, call.method, strings.Split(w.values.Replace(strings.ReplaceAll(call.request, "\n\t", "")), "\n")...)
	if err != nil {
		reply = err.Error()
	}
	for _, secret := range w.secrets {
		if strings.Contains(reply, secret) || strings.Contains(reply, base64.StdEncoding.EncodeToString([]byte(secret))) {
			t.Errorf("%s gives away a credential: %s", call.method, reply)
		}
	}
	return reply, status.Code(err)
}

func (w *grpcWalk) checkOthers(t *testing.T, call grpcCall, want string) {
	t.Helper()
	if reply, code := w.ask(t, "", call); (code == codes.OK) != (call.access == public) || code != codes.OK && code != codes.Unauthenticated {
		t.Errorf("signed out, %s: %.300s", call.method, reply)
	}
	if call.access == silent || call.access == public {
		return
	}
	reply, code := w.ask(t, w.nobody, call)
	if call.access == denied && code != codes.PermissionDenied || call.access != denied && (code != codes.OK || strings.Contains(reply, want) != (call.access == unfiltered)) {
		t.Errorf("with no permission, %s: %.300s", call.method, reply)
	}
}

// newestAudit returns the ID and the action of admin's last entry.
func (w *grpcWalk) newestAudit() (entry struct {
	ID     json.RawMessage
	Action string
}) {
	var trail struct{ Items []json.RawMessage }
	w.auditor.JSON(http.MethodGet, "/api/v1/audit?actor=admin&limit=1", nil, &trail)
	_ = json.Unmarshal(trail.Items[0], &entry)
	return entry
}

func (w *grpcWalk) check(t *testing.T, call grpcCall) {
	t.Helper()
	if call.before != nil {
		call.before()
	}
	want := w.values.Replace(call.want)
	w.checkOthers(t, call, want)
	before := w.newestAudit()
	reply, code := w.ask(t, w.admin.Token, call)
	if call.audit == "" && code == codes.OK && strings.HasSuffix(call.method, "Events") { // They are written a moment after what they tell of.
		w.h.Eventually("the events", func() bool { reply, _ = w.ask(t, w.admin.Token, call); return strings.Contains(reply, want) })
	}
	if code != codes.OK || !strings.Contains(reply, want) {
		t.Errorf("%s answers admin with no %s: %.1000s", call.method, want, reply)
	}
	if after := w.newestAudit(); bytes.Equal(after.ID, before.ID) != (call.audit == "") || call.audit != "" && after.Action != call.audit {
		t.Errorf("%s should leave the audit entry %q, and the newest went from %s to %s", call.method, call.audit, before, after)
	}
}

func TestEveryGRPCMethod(t *testing.T) {
	t.Parallel()
	catalog := strings.TrimPrefix(startCatalog(t).URL, "http://")
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Accounts(t, "", map[string]string{
			"url": "https://cd.example", "globalProjects": "[{projectName: vault, labelSelector: {matchLabels: {tier: low}}}]",
			"application.links": "[{title: Wiki, url: 'https://wiki.example/{{.app.metadata.name}}'}]",
			"resource.links":    "[{title: Logs, url: 'https://logs.example/{{.resource.metadata.name}}'}]",
			"project.links":     "[{title: Team, url: 'https://teams.example/{{.project.metadata.name}}'}]",
		}, "nobody", "ci"),
		openProject("vault"), repositorySecret("registry", "oci://"+catalog+"/bundle", "type: oci, insecureOCIForceHttp: 'true'"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-notifications-cm}, data: {trigger.on-done: "[]", template.done: "{}", service.slack: "token: `+credential+`"}}`,
	)})
	app, s := populate(t, h, harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "db.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: ` + credential + `}}`})
	slow := h.NewApp(harness.Files{"job.yaml": harness.Job("migrate", "migrate:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")})
	h.Create(h.Application("chart", "http://"+catalog, func(a *api.Application) {
		a.Spec.Source.Chart, a.Spec.Source.Path, a.Spec.Source.TargetRevision = "shop", "", "1.0.0"
	}))
	h.Create(h.Application("artifact", "oci://"+catalog+"/bundle", func(a *api.Application) { a.Spec.Source.TargetRevision = "1.0.0" })).WaitStatus(api.OutOfSync)
	other := h.Git.Repo(t, "other")
	other.Commit(harness.Files{"chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "chart/values.yaml": "replicas: 1"})
	key, armored := newSigner(t)
	upload, token, encode := packed(t, harness.Files{"a.yaml": harness.ConfigMap("uploaded", "1")}), accountToken(t, h), base64.StdEncoding.EncodeToString
	authority, _ := pem.Decode(h.Cluster.Config.CAData)

	admin := h.As("admin")
	w := &grpcWalk{
		GRPC: admin.GRPC(), h: h, admin: admin, auditor: admin.Issue("/api/v1/account/admin/token"), nobody: h.As("nobody").Token, secrets: []string{credential, token},
		values: strings.NewReplacer(
			"$APP", app.Name, "$SLOW", slow.Name, "$REPO", s.repo, "$OTHER", other.URL, "$CATALOG", catalog, "$PASSWORD", harness.AccountPassword,
			"$TAR", encode(upload), "$SUM", fmt.Sprintf("%x", sha256.Sum256(upload)), "$ELEMENT", encode([]byte(`{"env":"dev"}`)),
			"$SERVER", h.Cluster.Config.Host, "$TOKEN", token, "$CA", encode(pem.EncodeToMemory(authority)),
			"$KEYDATA", fmt.Sprintf("%q", armored), "$KEYID", key.PrimaryKey.KeyIdString(),
		),
	}
	unasked := maps.Clone(w.Methods)
	for name := range w.Methods {
		if strings.Contains(name, "Write") {
			delete(unasked, name)
			if reply, code := w.ask(t, admin.Token, grpcCall{method: name, request: "{}"}); code != codes.Unimplemented || !strings.Contains(reply, "hydrator") {
				t.Errorf("%s: %s", name, reply)
			}
		}
	}
	for _, call := range slices.Concat(appCalls(admin, app, slow), setCalls(h, admin), projectCalls(), repositoryCalls(), settingsCalls()) {
		w.check(t, call)
		delete(unasked, call.method)
	}
	if len(unasked) > 0 || len(w.Methods) != 109 {
		t.Errorf("there are %d methods, and the walk leaves out %v", len(w.Methods), slices.Sorted(maps.Keys(unasked)))
	}
}

func TestAGRPCStreamShowsOnlyWhatItsTokenMayAndEndsWithIt(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Accounts(t, "p, dev, applications, get, default/own, allow", nil, "dev")})
	dev := h.As("dev")
	h.Create(h.Application("hidden", "https://git.invalid/a")).WaitStatus(api.SyncUnknown)
	next := dev.GRPC().Open(t.Context(), dev.Token, "application.ApplicationService/Watch", "{}")
	own := h.Create(h.Application("own", "https://git.invalid/a"))
	reply, err := next()
	dev.JSON(http.MethodDelete, "/api/v1/session", nil, nil)
	own.Update(harness.Annotate("after", "the sign-out"))
	for ; err == nil; reply, err = next() {
		if !strings.Contains(reply, `"name":"own"`) || strings.Contains(reply, "the sign-out") {
			t.Fatalf("the stream sent %s", reply)
		}
	}
	if status.Code(err) != codes.Unauthenticated {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestGRPCTakesTLSOnThePlainPortAndRefusesAHugeMessageAtOnce(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	admin := h.Admin()
	client := admin.GRPC(grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})))
	if _, err := client.Call(admin.Token, "project.ProjectService/Get", `{"name": "`+strings.Repeat("a", 5<<20)+`"}`); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a message of 5 MiB: %.200v", err)
	}
	if reply, err := client.Call(admin.Token, "project.ProjectService/Get", `{"name": "default"}`); err != nil || !strings.Contains(reply, "sourceRepos") {
		t.Errorf("after that: %s %v", reply, err)
	}
}

func TestGRPCWebAnswersBelowTheBasePath(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Flags: []string{"--base-path", "/cd"}, BasePath: "/cd"})
	client := h.Admin()
	client.Header.Set("Content-Type", "application/grpc-web+proto")
	request := "\x0a\x07default" // Field 1, the name.
	got := client.Do(http.MethodPost, "/project.ProjectService/Get", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))))+request)
	if got.Code != http.StatusOK || !harness.HoldsAll(got.Body, h.Namespace, "grpc-status: 0") {
		t.Errorf("%d %q", got.Code, got.Body)
	}
}

// "argocd login --plaintext" stops to ask if the port takes TLS.
func TestWithServerInsecureThePlainPortTakesNoTLS(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	admin := h.Admin()
	handshake := func() error {
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
		conn, err := dialer.DialContext(t.Context(), "tcp", strings.TrimPrefix(h.URL, "http://"))
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
	if err := handshake(); err != nil {
		t.Fatalf("TLS by default: %v", err)
	}
	h.Kube.Apply(cmdParams(map[string]string{"server.insecure": "true"}))
	h.Eventually("TLS to be refused", func() bool { return handshake() != nil })
	if _, err := admin.GRPC().Call(admin.Token, "project.ProjectService/Get", `{"name": "default"}`); err != nil {
		t.Errorf("plaintext: %v", err)
	}
}
