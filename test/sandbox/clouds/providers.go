package clouds

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/golang-jwt/jwt/v5"
)

// The key services "decrypt" by giving back what they get, so a test puts a data key itself in a file's metadata.

// EKSCluster is the name of the only one.
const EKSCluster = "shop"

var accessKey = regexp.MustCompile(`Credential=(\w+)/\d+/` + Region + `/(\w+)/`)

func (c *Clouds) awsCaller(r *http.Request, service string) string {
	if found := accessKey.FindStringSubmatch(r.Header.Get("Authorization")); found != nil && found[2] == service {
		return c.Holder(found[1])
	}
	return ""
}

func (c *Clouds) serveAWS() {
	c.Hosts.HandleFunc("POST sts."+Region+".amazonaws.com/", func(w http.ResponseWriter, r *http.Request) {
		role, action := r.PostFormValue("RoleArn"), r.PostFormValue("Action")
		if r.PostFormValue("WebIdentityToken") != podToken && c.awsCaller(r, "sts") != PodRole || strings.HasSuffix(role, "/forbidden") {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not authorized</Message></Error></ErrorResponse>")
			return
		}
		fmt.Fprintf(w, "<%sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>"+
			"<Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, c.Issue(role), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	})
	c.Hosts.HandleFunc("POST api.ecr."+Region+".amazonaws.com/", func(w http.ResponseWriter, r *http.Request) {
		caller := c.awsCaller(r, "ecr")
		answer(w, caller != "" && r.Header.Get("X-Amz-Target") == "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken", map[string]any{
			"authorizationData": []map[string]any{{"authorizationToken": []byte("AWS:" + c.Issue(caller)), "expiresAt": float64(time.Now().Unix()) + 43200.5}},
		})
	})
	c.Hosts.HandleFunc("POST kms."+Region+".amazonaws.com/", func(w http.ResponseWriter, r *http.Request) {
		answer(w, c.awsCaller(r, "kms") != "" && r.Header.Get("X-Amz-Target") == "TrentService.Decrypt", map[string]any{"Plaintext": bodyOf(r)["CiphertextBlob"]})
	})
}

// eksCaller signs the token's request again, for EKSCluster, as STS would to check it.
func (c *Clouds) eksCaller(ctx context.Context, token string) string {
	address, _ := base64.RawURLEncoding.DecodeString(token)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(address), nil)
	if err != nil {
		return ""
	}
	query := req.URL.Query()
	key, _, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	at, _ := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	req.URL.RawQuery = url.Values{"Action": {"GetCallerIdentity"}, "Version": {"2011-06-15"}, "X-Amz-Expires": {"60"}}.Encode()
	req.Header.Set("X-K8s-Aws-Id", EKSCluster)
	const noBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	again, _, _ := v4.NewSigner().PresignHTTP(ctx, aws.Credentials{AccessKeyID: key, SecretAccessKey: "secret", SessionToken: "session"}, req, noBody, "sts", Region, at)
	if signature := query.Get("X-Amz-Signature"); signature == "" || !strings.Contains(again, signature) {
		return ""
	}
	return c.Holder(key)
}

func (c *Clouds) grant(w http.ResponseWriter, ok bool, holder string) {
	answer(w, ok, map[string]any{"access_token": c.Issue(holder), "token_type": "Bearer", "expires_in": 3600})
}

// serveGoogle gives a service account's address as the holder, and "gke" for the metadata server's.
func (c *Clouds) serveGoogle() {
	c.Hosts.HandleFunc("GET /computeMetadata/v1/instance/service-accounts/default/token", func(w http.ResponseWriter, r *http.Request) {
		c.grant(w, r.Header.Get("Metadata-Flavor") == "Google", "gke")
	})
	c.Hosts.HandleFunc("POST oauth2.googleapis.com/token", func(w http.ResponseWriter, r *http.Request) {
		var claims jwt.RegisteredClaims
		_, _, err := jwt.NewParser().ParseUnverified(r.PostFormValue("assertion"), &claims)
		c.grant(w, err == nil && r.PostFormValue("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer", claims.Issuer)
	})
	c.Hosts.HandleFunc("POST cloudkms.googleapis.com/v1/projects/", func(w http.ResponseWriter, r *http.Request) {
		answer(w, c.Caller(r) == "gke" && strings.HasSuffix(r.URL.Path, ":decrypt"), map[string]any{"plaintext": bodyOf(r)["ciphertext"]})
	})
}

// AzureSecret is that of every service principal.
const AzureSecret = "secret-of-the-principal"

// serveAzure gives "CLIENT for RESOURCE" as the holder.
func (c *Clouds) serveAzure() {
	const authority = "login.microsoftonline.com/" + Tenant
	c.Hosts.HandleFunc("GET "+authority+"/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		base := "https://" + authority
		answer(w, true, map[string]any{"issuer": base + "/v2.0", "authorization_endpoint": base + "/oauth2/v2.0/authorize", "token_endpoint": base + "/oauth2/v2.0/token"})
	})
	c.Hosts.HandleFunc("POST "+authority+"/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		resource, _, _ := strings.Cut(r.PostFormValue("scope"), "/.default")
		c.grant(w, r.PostFormValue("client_assertion") == podToken || r.PostFormValue("client_secret") == AzureSecret, r.PostFormValue("client_id")+" for "+resource)
	})
	c.Hosts.HandleFunc("POST "+VaultHost+"/keys/{name}/{version}/decrypt", func(w http.ResponseWriter, r *http.Request) {
		body := bodyOf(r)
		answer(w, c.Caller(r) == AzureClient+" for https://vault.azure.net" && body["alg"] == "RSA-OAEP-256", map[string]any{"value": body["value"]})
	})
}
