"""Find the strings that point to one person, account or order, so that none becomes a token of a vocabulary."""

import re

_ALNUM = "\\dA-Za-zＡ-Ｚａ-ｚÀ-ÖØ-öø-ɏ"
_JOINER = "._+@/\\-．＿＋＠－"
_ACCOUNT_WORDS = (
    "微信|账号|帐号|帳號|账户|帳戶|用户名|用戶名|昵称|暱稱|密码|密碼|邮箱|郵箱|工号|工號|"
    "(?<![a-z])(?:wechat|weixin|wx|vx|qq)"
)
# Letters and digits with the marks that join them, and digits in groups, as in 138 0013 8000.
_CHAIN = re.compile(rf"[{_ALNUM}@＠](?:[{_ALNUM}]|[{_JOINER}](?=[{_ALNUM}])|(?<=\d\d\d) (?=\d\d\d)){{3,}}+")
_AFTER_ACCOUNT_WORD = re.compile(rf"(?i)(?:{_ACCOUNT_WORDS})(?:[号號]| ?id)?(?:[是为為]|[:：] ?| )?$")
# The chain may end before its @: the domain is in Chinese, or the address is spelt so as to escape a crawler.
_BEFORE_DOMAIN = re.compile(r"(?i)[%'][\w.]+@|[@＠]| [@＠] | ?[(\[（【]at[)\]）】]|#[a-z0-9-]+\.(?:com|cn|net|org)")
_SERIAL = re.compile(r"(?:\d\D?){5}|[@＠]|[^\W\d]{5}\d\d|\d[^\W\d]+\d+[^\W\d]+\d|^[^\W\d]{1,2}\d{4}")
_LONGEST_ACCOUNT_WORD = 12


def split_off_identifiers(text: str) -> tuple[str, list[str]]:
    """Return the text with a space for each identifier, and the identifiers.

    They are numbers of five digits or more, mail addresses and @names, codes that mix letters with digits, and whatever
    follows a word such as 账号. Years, `x86` and `sha256` are none.
    """
    found = []

    def replace(chain: re.Match[str]) -> str:
        before = text[max(chain.start() - _LONGEST_ACCOUNT_WORD, 0) : chain.start()]
        if _SERIAL.search(chain[0]) or _AFTER_ACCOUNT_WORD.search(before) or _BEFORE_DOMAIN.match(text, chain.end()):
            found.append(chain[0])
            return " "
        return chain[0]

    return _CHAIN.sub(replace, text), found
