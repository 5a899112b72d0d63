package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/keep"
	"headway/syncer/model"
)

// objects is a cluster that keeps what it is given. The tests with a real one are in e2e.
type objects struct {
	t    *testing.T
	live map[string]*keep.Live
	down error
	gets int
}

func newObjects(t *testing.T) *objects { return &objects{t: t, live: map[string]*keep.Live{}} }

func (o *objects) Place(ref model.Ref) (model.Ref, bool) {
	ref.Namespace = cmp.Or(ref.Namespace, "prod")
	return ref, true
}

func (o *objects) Stamps(_ context.Context, refs []model.Ref) ([]string, error) {
	var stamps []string
	for _, ref := range refs {
		tracked, _ := o.Tracked(ref)
		if live := o.live[ref.Short()]; live != nil {
			stamps = append(stamps, fmt.Sprint(live.Object))
		} else {
			stamps = append(stamps, fmt.Sprint(tracked))
		}
	}
	return stamps, nil
}

func (o *objects) Get(_ context.Context, ref model.Ref, _ string) (*keep.Live, error) {
	o.gets++
	return o.live[ref.Short()], o.down
}

func (o *objects) Tracked(scope model.Ref) ([]model.Ref, error) {
	var refs []model.Ref
	for _, name := range slices.Sorted(maps.Keys(o.live)) {
		if live := o.live[name]; live.GetKind() == scope.Kind && live.Owner == keep.ThisApp {
			ref, _ := o.Place(manifest.RefOf(live.Unstructured))
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// apply returns the objects that it has changed.
func (o *objects) apply(manifests []*manifest.Manifest) string {
	var changed []string
	for _, m := range manifests {
		obj := m.Object()
		for key, value := range fields.Map(obj.Object, "stringData") {
			if obj.Object["data"] == nil {
				obj.Object["data"] = map[string]any{}
			}
			fields.Map(obj.Object, "data")[key] = encoded(fmt.Sprint(value))
		}
		delete(obj.Object, "stringData")
		if old := o.live[m.Ref.Short()]; old == nil || len(fields.Diff(old.Object, obj.Object)) > 0 {
			changed = append(changed, m.Ref.Name)
		}
		o.live[m.Ref.Short()] = &keep.Live{Unstructured: obj, Owner: keep.ThisApp}
	}
	slices.Sort(changed)
	return strings.Join(changed, " ")
}

// open is a process that has just started.
func (o *objects) open(r row) *app {
	a := r.start(o.t)
	a.Cluster = o
	return a
}

// sync deploys from a new process, and then shows that another one has nothing left to do.
func (o *objects) sync(r row, wantChanged string) {
	o.t.Helper()
	first := o.open(r).must()
	if changed := o.apply(first.Manifests); changed != wantChanged && wantChanged != "*" {
		o.t.Errorf("the sync changed %q, want %q", changed, wantChanged)
	}
	again := o.open(r).must()
	if changed := o.apply(again.Manifests); changed != "" || again.Digest != first.Digest || len(again.Manifests) != len(first.Manifests) {
		o.t.Errorf("a restart changed %q, gave the digest %s for %s, and %q for %q", changed, again.Digest, first.Digest, summary(again), summary(first))
	}
}

func (o *objects) text(object, key string) string {
	o.t.Helper()
	text, _ := fields.Map(o.live[object].Object, "data")[key].(string)
	if strings.HasPrefix(object, "Secret ") {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		text = string(decoded)
	}
	if text == "" {
		o.t.Fatalf("%s has no %s", object, key)
	}
	return text
}

func (o *objects) want(object, key, want string) {
	o.t.Helper()
	if got := o.text(object, key); got != want {
		o.t.Errorf("%s has %q at %s, want %q", object, got, key, want)
	}
}

func templates(texts ...string) row {
	all := files{"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n"}
	for i, text := range texts {
		all[fmt.Sprintf("templates/%d.yaml", i)] = text
	}
	return row{app: all}
}

func holder(kind, name string, entries ...string) string {
	field := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	return fmt.Sprintf("\n---\napiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s:\n  %s\n", kind, name, field, strings.Join(entries, "\n  "))
}

func secretOf(name string, entries ...string) string { return holder("Secret", name, entries...) }

// restarter has a checksum of the first template.
const restarter = `apiVersion: apps/v1
kind: Deployment
metadata: {name: pods}
spec: {template: {metadata: {annotations: {checksum/secret: {{ include (print .Template.BasePath "/0.yaml") . | sha256sum | quote }} }}}}
`

func TestEveryGeneratedValueSurvivesARestartAndACommit(t *testing.T) {
	t.Parallel()
	for _, generator := range []string{
		"randAlphaNum 16", "randAlpha 3", "randNumeric 8", "randAscii 20", "randBytes 32", "randInt 1000 99999", "uuidv4", `uuidv4 | replace "-" ""`,
		"randAlphaNum 12 | upper", "randAlphaNum 24 | b64enc", "randAlphaNum 9 | sha256sum | trunc 20", `printf "%s_%s" (randAlpha 1) (randAlphaNum 9) | shuffle`,
		"now", "now | unixEpoch", `now | date "2006-01-02T15:04:05Z07:00"`, `htpasswd "me" "fixed"`, `htpasswd "me" (randAlphaNum 10)`, `encryptAES "key" "text"`,
		`genPrivateKey "ecdsa"`, `(genSelfSignedCertWithKey "a" nil nil 30 (genPrivateKey "ed25519")).Cert`, `tpl "{{ randAlphaNum 10 }}" .`,
	} {
		t.Run(generator, func(t *testing.T) {
			t.Parallel()
			chart := func(user, host string) row {
				return templates("{{ $v := "+generator+" | toString }}"+
					secretOf("db", "plain: {{ toJson $v }}", `conf: {{ printf "user = `+user+`\npassword = %s\nhost = `+host+`\n" $v | toJson }}`), restarter)
			}
			o := newObjects(t)
			o.sync(chart("app", "db1"), "db pods")
			value := o.text("Secret db", "plain")
			o.sync(chart("shop", "db2.example.com"), "db pods")
			o.want("Secret db", "plain", value)
			o.want("Secret db", "conf", "user = shop\npassword = "+value+"\nhost = db2.example.com\n")
		})
	}
}

func TestAPasswordIsFoundInTextThatHasChanged(t *testing.T) {
	t.Parallel()
	// P is the old password, N a new one, and | a line end.
	const old = "Xk3Rt9bQ2mZ7"
	for _, c := range [][3]string{
		{"postgres://app:P@db/app", "postgres://shop:$@db2:5432/shop?ssl=true", "postgres://shop:P@db2:5432/shop?ssl=true"},
		{"a=1|pw=P|b=2|", "a=1|pw=$|", "a=1|pw=P|"},
		{"pw=P;ssl=true", "pw=$", "pw=P"},
		{"[db]|password = P|", `{"db": {"secret": "$"}}`, `{"db": {"secret": "P"}}`},
		{"password: P|", "admin_password: %|password: $|", "admin_password: N|password: P|"},
		{"host: a|password: hunter2!|", "host: b|password: $|", "host: b|password: hunter2!|"},
		{"password: p@ss w0rd|port: 1|", "password: $|port: 1|", "password: p@ss w0rd|port: 1|"},
		{"driver: postgresql12|", "driver: postgresql12|token: %|", "driver: postgresql12|token: N|"},
		{"P", "user:$", "user:P"},
	} {
		spell := strings.NewReplacer("P", old, "|", "\n").Replace
		chart := func(text string) row {
			quoted := strings.NewReplacer("$", "{{ $p }}", "%", "{{ randAlphaNum 12 }}").Replace(fmt.Sprintf("%q", spell(text)))
			return templates("{{ $p := randAlphaNum 12 }}" + secretOf("db", "conf: "+quoted))
		}
		o := newObjects(t)
		o.sync(chart(c[0]), "db")
		o.sync(chart(c[1]), "*")
		got, want := o.text("Secret db", "conf"), spell(c[2])
		if before, after, isNew := strings.Cut(want, "N"); isNew && len(got) == len(want)+11 && strings.Count(got, old) == strings.Count(want, old) &&
			strings.Count(got, "postgresql12") <= 1 {
			want = before + got[len(before):len(before)+12] + after
		}
		if got != want {
			t.Errorf("%q and then %q gave %q", c[0], c[1], got)
		}
	}
}

func TestOneValueInSeveralObjects(t *testing.T) {
	t.Parallel()
	first := "{{ $p := randAlphaNum 16 }}" + secretOf("a", "password: {{ $p }}")
	all := templates(secretOf("other", "token: {{ randAlphaNum 16 }}") + first + secretOf("b", "url: db://me:{{ $p }}@db", `htpasswd: {{ htpasswd "me" $p }}`) +
		holder("ConfigMap", "c", "password: {{ $p }}", "hash: {{ sha256sum $p | quote }}"))
	o := newObjects(t)
	agree := func(password string) {
		t.Helper()
		o.want("Secret a", "password", password)
		o.want("Secret b", "url", "db://me:"+password+"@db")
		o.want("ConfigMap c", "password", password)
		o.want("ConfigMap c", "hash", fmt.Sprintf("%x", sha256.Sum256([]byte(password))))
		if err := bcrypt.CompareHashAndPassword([]byte(o.text("Secret b", "htpasswd")[len("me:"):]), []byte(password)); err != nil {
			t.Error(err)
		}
	}
	o.sync(templates(first), "a")
	password := o.text("Secret a", "password")
	o.sync(all, "b c other")
	agree(password)
	delete(o.live, "Secret a")
	o.sync(all, "a")
	agree(password)

	// The sync that makes it again is cut short after one object, and another process goes on.
	regenerate := func() *Result {
		a := o.open(all)
		a.Operation = keep.Operation{ID: "1", Regenerate: []model.Ref{{Kind: "Secret", Namespace: "prod", Name: "a"}}}
		return a.must()
	}
	o.apply(slices.DeleteFunc(slices.Clone(regenerate().Manifests), func(m *manifest.Manifest) bool { return m.Ref.Name != "a" }))
	renewed := o.text("Secret a", "password")
	if changed := o.apply(regenerate().Manifests); renewed == password || changed != "b c" {
		t.Errorf("the password went from %s to %s, and the resume changed %q", password, renewed, changed)
	}
	agree(renewed)
	o.sync(all, "")
}

func TestFixedAndGeneratedPasswords(t *testing.T) {
	t.Parallel()
	chart := func(password string, more ...string) row {
		return templates(secretOf("db", append(more, fmt.Sprintf("password: {{ %q | default (randAlphaNum 16) | quote }}", password))...), restarter)
	}
	o := newObjects(t)
	o.sync(chart(""), "db pods")
	o.sync(chart("it's: mine"), "db pods")
	o.want("Secret db", "password", "it's: mine")
	o.sync(chart(""), "*")
	o.sync(chart("", "added: {{ randAlphaNum 16 }}"), "db pods")
	o.want("Secret db", "password", "it's: mine")

	hashed := func(password string) row {
		return templates(secretOf("users", `all: {{ htpasswd "me" "`+password+`" }}`))
	}
	o.sync(hashed("one"), "users")
	o.sync(hashed("two"), "users")
}

func TestAnotherToolsChecksumStaysUntilItsSecretChanges(t *testing.T) {
	t.Parallel()
	const lookup = `{{ $old := (lookup "v1" "Secret" "prod" "db").data | default dict }}`
	for name, password := range map[string]string{"random": "{{ randAlphaNum 16 }}", "lookup": lookup + `{{ $old.password | default "" | b64dec | default (randAlphaNum 16) }}`} {
		t.Run(name, func(t *testing.T) {
			chart := func(host string, more ...string) row {
				return templates(append([]string{secretOf("db", "password: "+password, "host: "+host), restarter}, more...)...)
			}
			o := newObjects(t)
			o.sync(chart("a"), "db pods")
			fields.Map(o.live["Deployment pods"].Object, "spec", "template", "metadata", "annotations")["checksum/secret"] = strings.Repeat("5e", 32)
			o.sync(chart("a"), "")
			o.sync(chart("a", secretOf("new", "password: {{ randAlphaNum 16 }}")), "new")
			o.apply(o.open(chart("b")).must().Manifests[:1])
			o.sync(chart("b"), "pods")
			o.sync(chart("b", secretOf("newer", "password: {{ randAlphaNum 16 }}")), "newer")
		})
	}
}

func TestCertificatesStayWithTheirCA(t *testing.T) {
	t.Parallel()
	chart := func(host string, days int) row {
		return templates(fmt.Sprintf(`{{ $ca := genCAWithKey "ca" 365 (genPrivateKey "ecdsa") }}{{ $c := genSignedCertWithKey "web" nil (list %q) %d $ca (genPrivateKey "ecdsa") }}`, host, days) +
			secretOf("tls", "crt: {{ quote $c.Cert }}", "key: {{ quote $c.Key }}") +
			holder("ConfigMap", "webhook", "caBundle: {{ b64enc $ca.Cert }}", "conf: |\n    ca: |{{ $ca.Cert | nindent 6 }}"))
	}
	o := newObjects(t)
	verify := func(host string) {
		t.Helper()
		pair, err := tls.X509KeyPair([]byte(o.text("Secret tls", "crt")), []byte(o.text("Secret tls", "key")))
		if err != nil {
			t.Fatal(err)
		}
		ca, _ := base64.StdEncoding.DecodeString(o.text("ConfigMap webhook", "caBundle"))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil {
			t.Error(err)
		}
	}
	o.sync(chart("a", 30), "tls webhook")
	verify("a")
	delete(o.live, "Secret tls")
	o.sync(chart("a", 30), "tls webhook")
	verify("a")
	o.sync(chart("b", 30), "tls webhook")
	verify("b")

	clear(o.live)
	o.apply(o.open(chart("b", 0)).must().Manifests)
	o.sync(chart("b", 30), "tls webhook")
	verify("b")
}

func TestRandomNamesAndEnvStay(t *testing.T) {
	t.Parallel()
	chart := func(image, env string) row {
		const pod = "{template: {spec: {containers: [{name: main, image: %s, args: [%s --token, '{{ randAlphaNum 9 }}'], env: [%s {name: T, value: '{{ uuidv4 }}'}]}]}}}"
		return templates(
			"apiVersion: batch/v1\nkind: Job\nmetadata: {name: 'job-{{ randAlphaNum 5 | lower }}'}\nspec: "+fmt.Sprintf(pod, image, "", ""),
			"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: "+fmt.Sprintf(pod, "web", map[bool]string{true: "-v,"}[env != ""], env),
			holder("ConfigMap", "cm-{{ randAlpha 6 | lower }}", "twin: a")+holder("ConfigMap", "cm-{{ randAlpha 6 | lower }}", "twin: b"))
	}
	o := newObjects(t)
	o.sync(chart("db:1", ""), "*")
	container := func() map[string]any {
		return fields.Map(o.live["Deployment web"].Object, "spec", "template", "spec", "containers", 0)
	}
	before := container()
	o.sync(chart("db:1", "{name: A, value: a},"), "web")
	if after := fmt.Sprint(container()); !strings.Contains(after, strings.Trim(fmt.Sprint(before["args"]), "[]")) || !strings.Contains(after, strings.Trim(fmt.Sprint(before["env"]), "[]")) {
		t.Errorf("the container went from %v to %s", before, after)
	}
	if o.sync(chart("db:2", "{name: A, value: a},"), "*"); len(o.live) != 5 {
		t.Errorf("a Job cannot change, so there should be one more: %v", slices.Collect(maps.Keys(o.live)))
	}
}

func TestChartsUnderKustomizeKeepTheirValues(t *testing.T) {
	t.Parallel()
	all := templates(secretOf("db", "password: {{ randAlphaNum 16 }}")+secretOf("s-{{ randAlpha 6 | lower }}", "a: a")+secretOf("s-{{ randAlpha 6 | lower }}", "a: a"), restarter).app.Under("charts/web")
	all["kustomization.yaml"] = "namePrefix: p-\nhelmCharts: [{name: web}]"
	newObjects(t).sync(row{app: all, buildOptions: "--enable-helm"}, "*")
}

func TestADeletedSecretComesBackWithItsPassword(t *testing.T) {
	t.Parallel()
	o := newObjects(t)
	r := private(t, Options{Workers: 1})
	repo := newGit(t)
	repo.Commit(templates(secretOf("db", "password: {{ randAlphaNum 16 }}")).app)
	a := newApp(t, r, from(repo.URL, "."))
	a.Cluster = o
	o.apply(a.must().Manifests)
	password := o.text("Secret db", "password")
	a.must()
	renders, gets := r.Status().Renders, o.gets
	if a.must(); r.Status().Renders != renders || o.gets != gets {
		t.Errorf("at rest, there were %d renders and %d requests", r.Status().Renders-renders, o.gets-gets)
	}
	clear(o.live)
	a.Hard = true
	o.apply(a.must().Manifests)
	o.want("Secret db", "password", password)
}

func TestLookup(t *testing.T) {
	t.Parallel()
	const found = `{{ $s := lookup "v1" "Secret" "prod" "db" }}{{ $p := dig "data" "password" "" $s | b64dec }}`
	with := func(text string) row {
		return templates(found + secretOf("db", "password: {{ $p | default (randAlphaNum 16) }}") + text)
	}
	seeded := func(owner keep.Owner) *objects {
		o := newObjects(t)
		o.sync(templates(secretOf("db", "password: "+marker)), "db")
		o.live["Secret db"].Owner = owner
		return o
	}
	copied := with(holder("ConfigMap", "web", "value: x{{ $p }}", "loud: x{{ upper $p }}", `count: "{{ len ((lookup "v1" "Secret" "" "").items | default list) }}"`))
	a := seeded(keep.ThisApp).open(copied)
	result := a.want("db, web=x" + marker)
	if shown := string(a.session.Hidden.JSON(result.Manifests[1].JSON)); strings.Contains(strings.ToLower(shown), marker) || !strings.Contains(shown, `"count":"1"`) {
		t.Errorf("the ConfigMap shows as %s", shown)
	}
	for _, owner := range []keep.Owner{keep.NoApp, keep.OtherApp} {
		o := seeded(owner)
		o.apply(o.open(copied).want("db, web=x").Manifests)
		o.want("Secret db", "password", marker)
	}
	shares := templates("{{ $p := randAlphaNum 16 }}" + secretOf("db", "password: {{ $p }}") + holder("ConfigMap", "web", "value: {{ $p }}"))
	if got := summary(seeded(keep.OtherApp).open(shares).must()); strings.Contains(got, marker) {
		t.Errorf("another app's password is in %s", got)
	}

	o := seeded(keep.ThisApp)
	needy := o.open(with(`{{ $_ := required "no Secret" $p }}`))
	needy.App.Status.Resources = []api.ResourceStatus{{Kind: "Secret", Namespace: "prod", Name: "db"}}
	needy.want("db")
	for _, text := range []string{`{{ if $s }}{{ fail (upper $p) }}{{ end }}`, `{{ if $s }}{{ mustToDate "2006" (upper $p) }}{{ end }}`, `{{ if $s }}` + secretOf("{{ $p }}", "a: b") + "{{ end }}"} {
		if err := o.open(with(text)).wantError("templates/0.yaml"); strings.Contains(strings.ToLower(err.Error()), marker) {
			t.Errorf("the error shows the value: %v", err)
		}
	}
	if one, two := o.open(with("{{ if $s }}"+holder("ConfigMap", "c", "a: one")+"{{ end }}")).must(), o.open(with("{{ if $s }}"+holder("ConfigMap", "c", "a: two")+"{{ end }}")).must(); one.Digest == two.Digest {
		t.Error("the digest misses a change to what is rendered once the Secret exists")
	}
	o.down = errors.New("the API server is down")
	_ = o.open(copied).wantError("lookup of Secret prod/db cannot be answered", "down")
}

func TestASecretThatIsEmittedOnlyOnceStays(t *testing.T) {
	t.Parallel()
	chart := func(user string) row {
		return templates(`{{ if not (lookup "v1" "Secret" "prod" "db") }}`+secretOf("db", "password: {{ randAlphaNum 16 }}", "user: "+user)+"{{ end }}", restarter)
	}
	o := newObjects(t)
	o.sync(chart("a"), "db pods")
	password := o.text("Secret db", "password")
	o.sync(chart("b"), "*")
	o.want("Secret db", "password", password)
	o.want("Secret db", "user", "a")
}
