package render

import (
	"encoding/base64"
	"fmt"
	"testing"
)

const (
	ciphertext  = "ENC[AES256_GCM,data:Tr7oGw==,iv:1bq0rUz9Zg==,tag:k9Yb3w==,type:str]"
	placeholder = "<path:secret/data/db#password>"
)

func objectWith(apiVersion, kind, field, key, value string) files {
	return files{"db.yaml": fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: db}\n%s: {%s: %q}\n", apiVersion, kind, field, key, value)}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestUnresolvedSecretsAreRefused(t *testing.T) {
	secret := func(field, value string) files { return objectWith("v1", "Secret", field, "password", value) }
	config := func(key, value string) files { return objectWith("v1", "ConfigMap", "data", key, value) }
	sops, vault := []string{"app/db.yaml", "SOPS ciphertext"}, []string{"app/db.yaml", "argocd-vault-plugin"}
	checkRows(t, map[string]row{
		"stringData":         {app: secret("stringData", ciphertext), err: []string{"Secret db", "SOPS ciphertext at /stringData/password"}},
		"data":               {app: secret("data", ciphertext), err: sops},
		"base64":             {app: secret("data", encoded(placeholder)), err: vault},
		"in a URL":           {app: secret("stringData", "postgres://app:"+placeholder+"@db/app"), err: vault},
		"in a Docker config": {app: secret("data", encoded(`{"auths":{"r":{"auth":"`+encoded("me:"+placeholder)+`"}}}`)), err: vault},
		"after toJson":       {app: secret("stringData", `{"p":"\u003cpath:a/b#c\u003e"}`), err: vault},
		"vals":               {app: secret("stringData", "ref+vault://secret/db#/password"), err: []string{"vals"}},
		"Ansible Vault":      {app: secret("stringData", "$ANSIBLE_VAULT;1.1;AES256\n6231336539\n"), err: []string{"Ansible Vault"}},
		"a config file":      {app: config("app.ini", "[db]\npassword = "+placeholder+"\n"), err: vault},
		"a custom resource":  {app: objectWith("example.com/v1", "Database", "spec", "password", ciphertext), err: sops},
		"a key with a path": {
			app: files{"db.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db, annotations: {avp.kubernetes.io/path: a/b}}\nstringData: {password: <password>}"},
			err: vault,
		},
		"a value that is only hashed": {
			app: chart("{{ sha256sum .Values.password }}", files{"values.yaml": "password: " + ciphertext}), err: []string{"SOPS ciphertext at /password"},
		},
		"a generator": {
			app: files{"kustomization.yaml": "secretGenerator: [{name: db, envs: [db.env]}]", "db.env": "password=" + ciphertext}, err: []string{"SOPS ciphertext"},
		},

		"a SopsSecret":      {app: objectWith("isindir.github.com/v1alpha3", "SopsSecret", "spec", "password", ciphertext), want: "db"},
		"an Application":    {app: objectWith("argoproj.io/v1alpha1", "Application", "spec", "values", "password: "+placeholder), want: "db"},
		"a README":          {app: config("README.md", "Example:\n\n    password: "+placeholder), want: "db"},
		"a sentence":        {app: config("motd", "Write "+placeholder+" to get a secret."), want: "db"},
		"a script":          {app: config("check.sh", "# as "+ciphertext+"\ngrep -q 'ENC[AES256_GCM,' $1 || echo '"+placeholder+"'"), want: "db"},
		"a whole SOPS file": {app: config("app.yaml", "password: "+ciphertext+"\nsops:\n  version: 3.9.0\n"), want: "db"},
		"for a webhook":     {app: secret("stringData", "vault:secret/data/db#password"), want: "db"},
		"an unused value":   {app: chart("x", files{"values.yaml": "password: " + placeholder}), want: "web=x"},
		"meant as it is": {
			app:  files{"db.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db, annotations: {headway/literal-values: 'true'}}\nstringData: {p: '" + ciphertext + "'}"},
			want: "db",
		},
	})
}
