package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// eksTokenLife is a minute less than EKS accepts a signature for.
const eksTokenLife = 14 * time.Minute

// AWS is the identity that the SDK's own chain finds, or a role that this one assumes.
type AWS struct {
	Env                   Env
	Profile, Role, Region string
}

func (a AWS) String() string {
	if role := cmp.Or(a.Role, a.Env.get("AWS_ROLE_ARN")); role != "" {
		return "the AWS role " + role
	}
	if profile := cmp.Or(a.Profile, a.Env.get("AWS_PROFILE")); profile != "" {
		return "the AWS profile " + profile
	}
	return "the pod's AWS identity"
}

// config keeps nothing from one call to the next, so that each token rests on fresh credentials.
func (a AWS) config(ctx context.Context) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(cmp.Or(a.Region, a.Env["AWS_REGION"], a.Env["AWS_DEFAULT_REGION"])), config.WithDefaultRegion("us-east-1"),
		config.WithSharedConfigProfile(cmp.Or(a.Profile, a.Env["AWS_PROFILE"])),
	}
	if file := a.Env["AWS_CONFIG_FILE"]; file != "" {
		options = append(options, config.WithSharedConfigFiles([]string{file}))
	}
	if file := a.Env["AWS_SHARED_CREDENTIALS_FILE"]; file != "" {
		options = append(options, config.WithSharedCredentialsFiles([]string{file}))
	}
	if id := a.Env["AWS_ACCESS_KEY_ID"]; id != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, a.Env["AWS_SECRET_ACCESS_KEY"], a.Env["AWS_SESSION_TOKEN"])))
	}
	c, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return c, err
	}
	if role, file := a.Env["AWS_ROLE_ARN"], a.Env.get("AWS_WEB_IDENTITY_TOKEN_FILE"); role != "" && file != "" {
		c.Credentials = aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(c), role, stscreds.IdentityTokenFile(file)))
	}
	if a.Role != "" {
		c.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(c), a.Role))
	}
	return c, nil
}

// EKS gives the tokens of a cluster: signed requests, with which it asks STS who the caller is.
func (a AWS) EKS(cluster string) *Source {
	return NewSource(a.String(), func(ctx context.Context) (Token, error) {
		c, err := a.config(ctx)
		if err != nil {
			return Token{}, err
		}
		keys, err := c.Credentials.Retrieve(ctx)
		if err != nil {
			return Token{}, err
		}
		token := Token{Expires: time.Now().Add(eksTokenLife)}
		if keys.CanExpire && keys.Expires.Before(token.Expires) {
			token.Expires = keys.Expires
		}
		client := sts.NewFromConfig(c, sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60")))
		signed, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err == nil {
			token.Value = "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL))
		}
		return token, err
	})
}

// ECR gives the passwords of the registries in a's region.
func (a AWS) ECR() *Source {
	return NewSource(a.String(), func(ctx context.Context) (Token, error) {
		reply, err := callAWS[struct {
			AuthorizationData []struct {
				AuthorizationToken []byte
				ExpiresAt          float64
			}
		}](ctx, a, "api.ecr", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken", struct{}{})
		if err != nil || len(reply.AuthorizationData) == 0 {
			return Token{}, err
		}
		user, password, _ := strings.Cut(string(reply.AuthorizationData[0].AuthorizationToken), ":")
		return Token{user, password, time.Unix(int64(reply.AuthorizationData[0].ExpiresAt), 0)}, nil
	})
}

// Decrypt asks KMS, in the region of the key.
func (a AWS) Decrypt(ctx context.Context, key string, ciphertext []byte, encryptionContext map[string]string) ([]byte, error) {
	parsed, err := arn.Parse(key)
	// The region becomes a part of the host's name.
	if a.Region = parsed.Region; err != nil || a.Region == "" || strings.Trim(a.Region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return nil, errors.New("it is not the ARN of a key")
	}
	reply, err := callAWS[struct{ Plaintext []byte }](ctx, a, "kms", "TrentService.Decrypt", struct {
		KeyID             string `json:"KeyId"`
		CiphertextBlob    []byte
		EncryptionContext map[string]string `json:",omitempty"`
	}{key, ciphertext, encryptionContext})
	if err != nil {
		return nil, failure("as "+a.String(), err)
	}
	return reply.Plaintext, nil
}

// callAWS makes one call in AWS's JSON protocol. The service is the last word of the host's prefix.
func callAWS[Reply any](ctx context.Context, a AWS, prefix, target string, request any) (reply Reply, err error) {
	c, err := a.config(ctx)
	if err != nil {
		return reply, err
	}
	service, endpoint := prefix[strings.LastIndex(prefix, ".")+1:], "https://"+prefix+"."+c.Region+".amazonaws.com"
	if strings.HasPrefix(c.Region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(a.Env.get("AWS_ENDPOINT_URL_"+strings.ToUpper(service), "AWS_ENDPOINT_URL"), endpoint)
	reply, err = post[Reply](ctx, http.DefaultTransport, endpoint, request, func(req *http.Request, body []byte) error {
		keys, err := c.Credentials.Retrieve(ctx)
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/x-amz-json-1.1")
		req.Header.Set("X-Amz-Target", target)
		sum := sha256.Sum256(body)
		return v4.NewSigner().SignHTTP(ctx, keys, req, hex.EncodeToString(sum[:]), service, c.Region, time.Now())
	})
	if err != nil {
		err = fmt.Errorf("%s:%s: %w", service, target[strings.Index(target, ".")+1:], err)
	}
	return reply, err
}
