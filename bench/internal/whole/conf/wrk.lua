-- ADDRESS=... wrk -s wrk.lua URL -- FILE COUNT
-- Ends after COUNT responses, or at the first that is not FILE.
local want, count, text
local sent, received = 0, 0

-- The URL's name is only for SNI.
function wrk.resolve(_, port)
  wrk.addrs = wrk.lookup(os.getenv("ADDRESS"), port)
end

function init(args)
  want, count = assert(io.open(args[1], "rb")):read("*a"), tonumber(args[2])
  text = wrk.format()
end

function request()
  sent = sent + 1
  return text
end

function response(status, _, body)
  if status ~= 200 or body ~= want then
    print(("wrong response: status %d, %d bytes"):format(status, #(body or "")))
    os.exit(1)
  end
  received = received + 1
  if received == count then
    print(("checked %d of %d"):format(received, sent))
    os.exit(0)
  end
end
