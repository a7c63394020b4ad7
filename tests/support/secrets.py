"""Fake credentials, built at run time so that no file holds one."""

import base64
import random
import re
import string

from tests.support.jp import read_directory_tree

_ALPHANUMERIC = string.ascii_letters + string.digits


def create_credentials(seed=1):
    """Return a credential of each provider, by the kind that its marker names."""
    generator = random.Random(seed)

    def generate_text(length, alphabet=_ALPHANUMERIC):
        return "".join(generator.choices(alphabet, k=length))

    return {
        "anthropic-api-key": "sk-" + f"ant-api03-{generate_text(93)}AA",
        "openai-api-key": "sk-" + f"proj-{generate_text(74)}T3Blbk" + f"FJ{generate_text(74)}",
        "github-pat": "gh" + f"p_{generate_text(36)}",
        "gitlab-pat": "gl" + f"pat-{generate_text(20)}",
        "aws-access-token": "AK" + f"IA{generate_text(16, string.ascii_uppercase + '234567')}",
        "gcp-api-key": "AI" + f"za{generate_text(35)}",
        "stripe-access-token": "sk" + f"_live_{generate_text(24)}",
        "huggingface-access-token": "hf" + f"_{generate_text(34, string.ascii_letters)}",
        "slack-bot-token": "xo"
        + f"xb-{generate_text(12, string.digits)}-{generate_text(12, string.digits)}"
        + f"-{generate_text(24)}",
        "npmjsaccesstoken": "np" + f"m_{generate_text(36)}",
        "sendgrid": "S" + f"G.{generate_text(22)}.{generate_text(43)}",
    }


def create_private_key(seed=1):
    body = base64.b64encode(random.Random(seed).randbytes(48 * 6)).decode()
    lines = [body[start : start + 64] for start in range(0, len(body), 64)]
    return ["-----BEGIN RSA " + "PRIVATE KEY-----", *lines, "-----END RSA " + "PRIVATE KEY-----"]


def find_leaks(data, secrets):
    """Return the secrets of which `data` has any 12 characters of the end, also in a link."""
    text = data.decode(errors="replace").replace("\\", "")
    encoded = re.findall(r"[tps]=([\w-]+)", text)
    text += " ".join(str(base64.urlsafe_b64decode(part[: len(part) // 4 * 4])) for part in encoded)
    return [
        secret
        for secret in secrets
        if any(secret[i : i + 12] in text for i in range(len(secret) // 4, len(secret) - 11))
    ]


def read_all_files(*directories):
    return b"\n".join(read_directory_tree(*directories).values())
